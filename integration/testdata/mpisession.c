/* Uses an MPI session to make a communicator of all ranks, then one of the even ranks. */
#include <mpi.h>
#include <stdio.h>

static void count(MPI_Group group, const char *name) {
    int rank, one = 1, size;
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, comm);
    if (rank == 0) printf("%s size=%d\n", name, size);
    MPI_Comm_free(&comm);
}

int main(void) {
    int rank, size;
    MPI_Session session;
    MPI_Group all, even;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &size);
    count(all, "all");
    MPI_Group_range_incl(all, 1, (int[][3]){{0, size - 1, 2}}, &even);
    if (rank % 2 == 0) count(even, "even");
    MPI_Session_finalize(&session);
    return 0;
}
