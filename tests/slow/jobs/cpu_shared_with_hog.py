import os
import subprocess
import sys
import time

import torch
import torch.distributed as dist
from setting import device, finish, rank

HOG = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[rank]})
values, lost = torch.ones(16, device=device), 0.0
for step in range(70):
    if rank == 1 and step == 20:
        hog = subprocess.Popen([sys.executable, "-c", HOG])
    began, used = time.monotonic(), time.thread_time()
    while time.thread_time() < used + 0.05:
        pass
    lost += (1 if rank == 1 else -1) * (time.monotonic() - began)  # The files are added up.
    dist.all_reduce(values)
    values.tolist()
if rank == 1:
    hog.kill()
finish(lost)
