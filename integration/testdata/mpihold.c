/* Forms an MPI world and holds it until the file "released" exists; then communicates again.
 * Usage: mpihold STATUS. Rank 0 prints a line before and after, and exits with STATUS. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void count(int rank, const char *when) {
    int one = 1, size;
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%s size=%d\n", when, size);
    fflush(stdout);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    count(rank, "ready");
    while (access("released", F_OK) != 0) usleep(50000);
    count(rank, "released");
    MPI_Finalize();
    return rank == 0 ? atoi(argv[1]) : 0;
}
