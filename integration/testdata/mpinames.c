/* Usage: mpinames check|serve|call. "check" has rank 0 publish a name and the last rank look it
 * up, before and after it is withdrawn. A job that serves and one that calls connect by a name. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static const char *lookup(char *port) {
    return MPI_Lookup_name("service", MPI_INFO_NULL, port) == MPI_SUCCESS ? port : "nothing";
}

static void check(int rank, int last) {
    char port[MPI_MAX_PORT_NAME] = "harbour";
    if (rank == 0) MPI_Publish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last) printf("found %s\n", lookup(memset(port, 0, sizeof port)));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Unpublish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last) printf("then %s\n", lookup(port));
}

static void meet(int rank, int serve) {
    char port[MPI_MAX_PORT_NAME] = "";
    int one = 1, others;
    MPI_Comm other;
    if (rank == 0 && serve) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("service", MPI_INFO_NULL, port);
        puts("published");
        fflush(stdout);
    } else if (rank == 0) {
        lookup(port);
    }
    (serve ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, other);
    if (rank == 0) printf("met %d\n", others);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(argv[1], "check") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        check(rank, size - 1);
    } else {
        meet(rank, strcmp(argv[1], "serve") == 0);
    }
    MPI_Finalize();
    return 0;
}
