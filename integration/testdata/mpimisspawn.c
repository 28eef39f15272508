/* Usage: mpimisspawn PROGRAM HOSTS [fatal]. Tries to spawn two ranks of PROGRAM on HOSTS,
 * and then spawns one copy of itself. Errors return, unless they are to be fatal. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Info hints;
        MPI_Info_create(&hints);
        MPI_Info_set(hints, "host", argv[2]);
        if (argc < 4) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        int first = MPI_Comm_spawn(argv[1], MPI_ARGV_NULL, 2, hints, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&hints);
        int second = MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        printf("%s, then %s\n", first ? "refused" : "spawned", second ? "refused" : "spawned");
    }
    /* MPICH's disconnect lets the child exit while a parent is still connecting to it. */
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
