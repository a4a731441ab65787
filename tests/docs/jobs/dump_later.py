"""Runs train.py, and writes each rank's Flight Recorder dump once the job has had time to hang."""

import os
import runpy
import threading
from pathlib import Path

import torch


def dump():
    Path(f"dump_rank_{os.environ['RANK']}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())


threading.Timer(20, dump).start()
runpy.run_path("train.py", run_name="__main__")
