"""Usage: futures.py N. Spawns N workers and has them add up squares."""
import os
import sys

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor

NODES = set(MPI.COMM_WORLD.allgather(os.environ["MUSTER_NODE"]))


def world():
    return MPI.COMM_WORLD.size, len(NODES)


if __name__ == "__main__":
    with MPIPoolExecutor(int(sys.argv[1])) as pool:
        total = sum(pool.map(pow, range(10), [2] * 10))
        workers, nodes = pool.submit(world).result()
    print(f"sum={total} workers={workers} nodes={nodes}")
