"""job.py FAULT [ARGUMENT]: two NCCL ranks without PyTorch. Rank 1 commits FAULT in its third step.

As root, each rank has a host name of its own. Rank 1 first joins the cgroup in CGROUP, if set.
"""

import ctypes
import os
import socket
import sys
import time
from pathlib import Path

NEW_HOST_NAME = 0x04000000
FLOAT32, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def eat_memory():
    return [b"x" * (1 << 20) for _ in range(1024)]


def write_for_ever():
    with open(sys.argv[2], "wb", buffering=0) as file:
        pause()
        while True:
            file.write(bytes(1 << 16))


def compute():
    pause()
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        pass


def pause():
    Path("pid").write_text(str(os.getpid()))
    print("pausing", flush=True)
    sys.stdin.readline()


def raise_error():
    pause()
    raise ValueError("a bug")


def raise_cuda_error():
    pause()
    raise RuntimeError("CUDA error: unspecified launch failure")


def train(rank):
    if rank == 1 and "CGROUP" in os.environ:
        Path(os.environ["CGROUP"], "cgroup.procs").write_text(str(os.getpid()))
    if ctypes.CDLL(None).unshare(NEW_HOST_NAME) == 0:
        socket.sethostname(f"node{rank}")
    nccl, cudart = ctypes.CDLL("libnccl.so.2"), ctypes.CDLL("libcudart.so.13")
    unique_id, comm, data = UniqueId(), ctypes.c_void_p(), ctypes.c_void_p()
    if rank == 0:
        nccl.ncclGetUniqueId(ctypes.byref(unique_id))
        os.write(id_writer, bytes(unique_id))
    else:
        unique_id = UniqueId.from_buffer_copy(os.read(id_reader, 128))
    cudart.cudaSetDevice(rank)
    cudart.cudaMalloc(ctypes.byref(data), ctypes.c_size_t(64))
    assert nccl.ncclCommInitRank(ctypes.byref(comm), 2, unique_id, rank) == 0
    for step in range(5):
        if rank == 1 and step == 2:
            time.sleep(0.3)  # A real job has run for a while, in which the host is first read.
            globals()[sys.argv[1]]()
        nccl.ncclAllReduce(data, data, ctypes.c_size_t(4), FLOAT32, SUM, comm, None)
        cudart.cudaDeviceSynchronize()
    nccl.ncclCommDestroy(comm)


id_reader, id_writer = os.pipe()
train(0 if os.fork() else 1)
