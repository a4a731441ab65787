"""Loads and collects garbage between NCCL calls, until a line is typed."""

import ctypes
import gc
import select
import sys
import time


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def load():
    time.sleep(0.03)


nccl = ctypes.CDLL("libnccl.so.2")
cudart = ctypes.CDLL("libcudart.so.13")
unique_id, comm, data = UniqueId(), ctypes.c_void_p(), ctypes.c_void_p()
assert cudart.cudaSetDevice(0) == 0
assert cudart.cudaMalloc(ctypes.byref(data), ctypes.c_size_t(64)) == 0
assert nccl.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
assert nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0) == 0
garbage = [[index] for index in range(200_000)]
while not select.select([sys.stdin], [], [], 0)[0]:
    load()
    gc.collect()
    assert nccl.ncclAllReduce(data, data, ctypes.c_size_t(4), 7, 0, comm, None) == 0
assert nccl.ncclCommDestroy(comm) == 0
