/* Prints what MPI tells each rank of its job and, on Open MPI, how many ranks share its hardware thread. */
#include <mpi.h>
#include <stdio.h>

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static int sharing(int type) {
    MPI_Comm shared;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &shared);
    if (shared != MPI_COMM_NULL) MPI_Comm_size(shared, &size);
    return size;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%d app=%d universe=%d node=%d", rank, attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE), sharing(MPI_COMM_TYPE_SHARED));
#ifdef OPEN_MPI
    printf(" thread=%d", sharing(OMPI_COMM_TYPE_HWTHREAD));
    const char *keys[] = {"ompi_num_apps", "wdir"};
    for (int i = 0; i < 2; i++) {
        char value[MPI_MAX_INFO_VAL + 1] = "?";
        int found;
        MPI_Info_get(MPI_INFO_ENV, keys[i], MPI_MAX_INFO_VAL, value, &found);
        printf(" %s=%s", keys[i], value);
    }
#endif
    printf("\n");
    return MPI_Finalize();
}
