"""A rank without PyTorch. Its argument says where it stays."""

import itertools
import os
import socket
import sys
import threading
import time
from pathlib import Path

import torch.cuda
import torch.distributed.distributed_c10d as dist


def announce():
    os.write(1, f"{os.environ['RANK']} {os.getpid()}\n".encode())


def serve_ras(listener):
    answer = Path(os.environ["ANSWER"])
    while True:
        with listener.accept()[0] as client, answer.with_suffix(".asked").open("ab") as asked:
            asked.write(client.recv(1024))
            asked.flush()
            client.sendall(b"OK\nOK\n" + answer.read_bytes())


def work(role, name):
    if role == "fork" and os.fork() == 0:
        time.sleep(1000)
    if role == "serve_ras":
        port = int(os.environ["NCCL_RAS_ADDR"].rpartition(":")[2])
        threading.Thread(target=serve_ras, args=[socket.create_server(("127.0.0.1", port))]).start()
    announce()
    if role == "wait":
        dist.barrier()  # Waits.
    if role == "wait_elsewhere":
        dist.barrier()
    if role in ("sync", "serve_ras"):
        torch.cuda.synchronize()
    while role == "spin":
        pass
    for _batch in itertools.count() if role == "count" else ():
        time.sleep(0.001)
    for _batch in itertools.count() if role == "count_fast" else ():
        threading.Event().wait(1e-5)
    if role == "leave":
        os._exit(0)
    try:
        {}[name]
    except KeyError:
        time.sleep(1000)  # Stuck.


for step in range(10):
    if step == 7 and sys.argv[1] == "thread":
        worker = threading.Thread(target=work, args=["wait", "löss"])
        worker.start()
        worker.join()
    elif step == 7:
        work(sys.argv[1], "löss")
