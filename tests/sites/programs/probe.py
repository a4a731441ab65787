"""Loads the probe library into the interpreter under test. Its calls release the GIL."""

import ctypes
import json
import os

PATH = os.environ["PROBE_LIBRARY"]
library = ctypes.CDLL(PATH)
library.probe_start()
library.probe_repeat.argtypes = [ctypes.c_long]


def _answering(name, source=library):
    # Decoding comes after the call, so no frame of ours is on the captured stack.
    function = getattr(source, f"probe_{name}")
    function.restype = ctypes.c_char_p
    function.errcheck = lambda answer, *_: json.loads(answer)
    return function


capture = _answering("capture")
capture_beside_thread = _answering("capture_beside_thread")
capture_beside_thread.argtypes = [ctypes.c_size_t]
current_stack = _answering("current_stack")
limitation = _answering("limitation")
local = _answering("local")
sample = _answering("sample")
spawn_index = _answering("spawn_index")
await_sample = _answering("await_sample")
await_sample_holding_gil = _answering("await_sample", ctypes.PyDLL(PATH))
sampled = ctypes.c_int.in_dll(library, "probe_sampled")


def labels(stack):
    return [(name, value) for _, name, value in stack["labels"]]


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]
