"""Uses its own ZeroMQ, protobuf and libstdc++ (the path in argv[1]) around its NCCL calls."""

import ctypes
import runpy
import sys
from pathlib import Path

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)


def exchange():
    import zmq
    from google.protobuf.wrappers_pb2 import StringValue

    with zmq.Context() as context, context.socket(zmq.PAIR) as one, context.socket(zmq.PAIR) as two:
        one.bind("inproc://own")
        two.connect("inproc://own")
        one.send(StringValue(value="own").SerializeToString())
        print(StringValue.FromString(two.recv()).value)


exchange()
runpy.run_path(str(Path(__file__).with_name("ctypes_caller.py")))
exchange()
mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
assert [path for path in mapped if "libstdc++" in path] == [sys.argv[1]]
assert all("site-packages" in path for path in mapped if "libzmq" in path or "protobuf" in path)
