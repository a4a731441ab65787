"""short_job.py GROUPS: two ranks that make, use and destroy so many communicators.

They call NCCL through ctypes, which starts far sooner than PyTorch. After some steps of agreement
they reduce different keys in every step, which is a warning that recurs.
"""

import ctypes
import os
import sys
import time

RANKS = 2
STEPS_IN_AGREEMENT = 10
STEP_S = 0.002
FLOAT32, SUM = 7, 0

nccl = ctypes.CDLL("libnccl.so.2")
cuda = ctypes.CDLL("libcudart.so.13")
data = ctypes.c_void_p()


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def check(status):
    assert status == 0, status


def reduce(communicator, key):
    check(nccl.ncclAllReduce(data, data, ctypes.c_size_t(1), FLOAT32, SUM, communicator, None))


def train(unique_id, rank, groups):
    world, group = ctypes.c_void_p(), ctypes.c_void_p()
    check(cuda.cudaSetDevice(rank))
    check(cuda.cudaMalloc(ctypes.byref(data), ctypes.c_size_t(256)))
    check(nccl.ncclCommInitRank(ctypes.byref(world), RANKS, unique_id, rank))
    for step in range(groups):
        check(nccl.ncclCommSplit(world, 0, rank, ctypes.byref(group), None))
        reduce(group, "gradients")
        for key in "cls", "mask", "iou" if rank == 1 and step > STEPS_IN_AGREEMENT else "box":
            reduce(world, key)
        check(cuda.cudaStreamSynchronize(None))
        check(nccl.ncclCommDestroy(group))
        time.sleep(STEP_S)
    check(nccl.ncclCommDestroy(world))


def main():
    unique_id = UniqueId()
    check(nccl.ncclGetUniqueId(ctypes.byref(unique_id)))
    for rank in range(RANKS):
        if os.fork() == 0:
            return train(unique_id, rank, int(sys.argv[1]))
    for _ in range(RANKS):
        check(os.wait()[1])


if __name__ == "__main__":
    main()
