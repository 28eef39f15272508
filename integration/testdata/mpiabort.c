/* Usage: mpiabort CODE|kill. The last rank calls MPI_Abort, or dies, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* Every pair connects, so that all see the last rank go. */
    MPI_Alltoall(calloc(size, 1), 1, MPI_CHAR, malloc(size), 1, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        if (strcmp(argv[1], "kill") == 0) raise(SIGKILL);
        MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
