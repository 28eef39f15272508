/*
 * Heat spreading along a rod, as an MPI job that survives a lost node:
 *
 *     mpicc -O2 -o heat heat.c
 *     muster run -n 4 --restarts 3 ./heat 100000
 *
 * Muster starts every rank again on the nodes that remain, and the program
 * goes on from its last checkpoint. That is a file in the working directory,
 * which the nodes must share.
 */
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CELLS = 1000, STEPS_PER_CHECKPOINT = 100 };

static const char checkpoint[] = "heat.checkpoint";

/* The whole rod is saved, so a job of any size can go on from it. */
static struct {
	long step;
	double heat[CELLS + 2]; /* the two ends stay as they are */
} rod = {.heat = {100}};

static void fail(const char *what)
{
	perror(what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void load(void)
{
	FILE *file = fopen(checkpoint, "rb");
	if (!file && errno == ENOENT)
		return;
	errno = file ? EINVAL : errno; /* a short read sets none */
	if (!file || fread(&rod, sizeof rod, 1, file) != 1)
		fail(checkpoint);
	fclose(file);
	printf("resuming from step %ld\n", rod.step);
}

/* The rename leaves a whole checkpoint, old or new, whenever the node dies. */
static void save(void)
{
	const char *draft = "heat.checkpoint.new";
	FILE *file = fopen(draft, "wb");
	if (!file || fwrite(&rod, sizeof rod, 1, file) != 1 || fflush(file) || fsync(fileno(file)) || fclose(file) ||
	    rename(draft, checkpoint))
		fail(draft);
	printf("saved step %ld\n", rod.step);
	fflush(stdout);
}

/* Advances this rank's cells by one step, after trading edges with its neighbours. */
static void advance(double *cells, int count, int left, int right)
{
	MPI_Sendrecv(cells, 1, MPI_DOUBLE, left, 0, cells + count, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(cells + count - 1, 1, MPI_DOUBLE, right, 0, cells - 1, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	double before = cells[-1];
	for (int i = 0; i < count; i++) {
		double old = cells[i];
		cells[i] += 0.25 * (before - 2 * old + cells[i + 1]);
		before = old;
	}
}

int main(int argc, char **argv)
{
	int rank, size;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc < 2 || size > CELLS) {
		if (rank == 0)
			fprintf(stderr, "usage: heat STEPS [MILLISECONDS to pause at each checkpoint], on at most %d ranks\n", CELLS);
		MPI_Finalize();
		return 2;
	}
	long steps = atol(argv[1]), pause_ms = argc > 2 ? atol(argv[2]) : 0;

	int counts[CELLS], firsts[CELLS];
	for (int r = 0; r < size; r++) {
		firsts[r] = 1 + r * CELLS / size;
		counts[r] = 1 + (r + 1) * CELLS / size - firsts[r];
	}
	int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

	if (rank == 0)
		load();
	MPI_Bcast(&rod, sizeof rod, MPI_BYTE, 0, MPI_COMM_WORLD);
	while (rod.step < steps) {
		advance(rod.heat + firsts[rank], counts[rank], left, right);
		if (++rod.step % STEPS_PER_CHECKPOINT != 0 && rod.step != steps)
			continue;
		MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, rod.heat, counts, firsts, MPI_DOUBLE, MPI_COMM_WORLD);
		if (rank == 0)
			save();
		usleep(pause_ms * 1000);
	}

	if (rank == 0) {
		double total = 0;
		for (int i = 1; i <= CELLS; i++)
			total += rod.heat[i];
		printf("total heat after %ld steps: %.6f\n", rod.step, total);
	}
	MPI_Finalize();
	return 0;
}
