"""In step 3, rank 1 waits for a batch that never comes."""

import queue

from mpi4py import MPI

world = MPI.COMM_WORLD
for step in range(9):
    if world.rank == 1 and step == 3:
        queue.Queue().get()  # Stuck.
    world.allreduce(step)  # Waits.
