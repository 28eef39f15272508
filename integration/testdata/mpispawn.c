/* Usage: mpispawn N [STATUS]. Spawns N copies of itself, merges with them and counts.
 * The first child exits with STATUS. $SPAWN_HOST is the hint "host". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, one = 1, total;
    MPI_Comm parent, other, all;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    int child = parent != MPI_COMM_NULL;
    other = parent;
    MPI_Info hints;
    MPI_Info_create(&hints);
    if (getenv("SPAWN_HOST")) MPI_Info_set(hints, "host", getenv("SPAWN_HOST"));
    if (!child) MPI_Comm_spawn(argv[0], argv + 1, atoi(argv[1]), hints, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&hints);
    MPI_Intercomm_merge(other, child, &all);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, all);
    if (rank == 0) printf("%s total=%d\n", child ? "child" : "parent", total);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return child && rank == 0 && argc > 2 ? atoi(argv[2]) : 0;
}
