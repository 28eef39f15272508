/* Holds an MPI world until a rank is lost, then shrinks it. The first survivor prints the sizes. */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, one = 1, size;
    MPI_Comm world, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, world);
    printf("ready\n");
    fflush(stdout);
    while (MPI_Barrier(world) == MPI_SUCCESS) usleep(20000);
    MPIX_Comm_revoke(world);
    MPIX_Comm_shrink(world, &survivors);
    MPI_Comm_rank(survivors, &rank);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, survivors);
    if (rank == 0) printf("shrunk size=%d\n", size);
    MPI_Finalize();
    return 0;
}
