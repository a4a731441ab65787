"""Three ranks make wrong and right calls under --guard, and check what they get.

Without a launcher it forks its ranks, which saves importing PyTorch three times.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
WORLD = 3
# Gloo holds a call for a quarter of the group's timeout.
SHORT_TIMEOUT = timedelta(seconds=8)
LATE_S = 4
STORE = "env://"

if "RANK" not in os.environ:
    folder = tempfile.TemporaryDirectory()
    STORE = f"file://{folder.name}/store"
    children = set()
    for number in range(WORLD):
        if (child := os.fork()) == 0:
            os.environ.update(RANK=str(number), LOCAL_RANK=str(number))
            break
        children.add(child)
    else:
        status = 0
        while children and status == 0:
            child, status = os.wait()
            children.remove(child)
        # They would wait for ever for the one that failed.
        for child in children:
            os.kill(child, signal.SIGKILL)
        sys.exit(status != 0)

rank = int(os.environ["RANK"])
odd = rank == 1
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, init_method=STORE, rank=rank, world_size=WORLD)


def ones(count=4, dtype=torch.float32):
    return torch.ones(count, dtype=dtype, device=device)


def is_stopped(call, *words):
    try:
        call()
    except RuntimeError as error:
        missing = [word for word in ("lockstep guard", *words) if word not in str(error)]
        assert not missing, (missing, error)
    else:
        raise AssertionError(f"rank {rank} got a result in place of {words}")


def sums(group=None):
    values = ones()
    dist.all_reduce(values, group=group)
    assert values.tolist() == [dist.get_world_size(group)] * 4


def arguments():
    values = ones()
    reduction = dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM
    is_stopped(lambda: dist.all_reduce(values, reduction), "reduction: rank 1 called", "(max)")
    is_stopped(lambda: dist.all_reduce(values[:3] if odd else values), "size", "float32[3]")
    is_stopped(lambda: dist.all_reduce(ones(4, torch.int32) if odd else values), "dtype")
    is_stopped(lambda: dist.broadcast(values, 2 if odd else 0), "root")
    is_stopped(lambda: dist.broadcast(values, 0) if odd else dist.all_reduce(values), "operation")
    is_stopped(lambda: dist.barrier() if odd else dist.all_reduce(ones(1)), "barrier")
    is_stopped(lambda: dist.all_reduce(values, reduction, async_op=True).wait(), "reduction")
    assert values.tolist() == [1] * 4
    dist.barrier()


def group_calls():
    count = 3 if odd else 4
    is_stopped(lambda: dist.all_gather([ones(count) for _ in range(WORLD)], ones(count)), "size")
    root = 1 if odd else 0
    parts = [ones() for _ in range(WORLD)] if rank == root else None
    is_stopped(lambda: dist.gather(ones(), parts, root), "root")
    sent = [2 if odd else 1, 1, 1]
    is_stopped(
        lambda: dist.all_to_all_single(ones(3), ones(sum(sent)), [1, 1, 1], sent),
        "rank 1 sends 2 elements to rank 0, which expects 1",
    )


def keys():
    def train():
        for step in range(8):
            for name in ["cls", "mask" if odd and step == 6 else "box"]:
                dist.all_reduce(heads[name])

    heads = {name: ones() for name in ("cls", "box", "mask")}
    is_stopped(train, "at step=6", "rank 1 called", "name='mask'", "name='box'")
    assert heads["mask"].tolist() == [1] * 4


def packed_keys():
    def average(logs):
        dist.all_reduce(torch.cat([logs[name] for name in sorted(logs)]))

    for _step in range(3):
        average({"box": ones(), "mask": ones()})
    is_stopped(lambda: average({"box": ones(), "pose" if odd else "mask": ones()}), "'box', 'pose'")


def keys_that_may_differ():
    def reduce_loss(logs):
        dist.all_reduce(torch.cat([logs["loss"], ones()]))

    for step in range(8):
        reduce_loss({"loss": ones(), "rare" if odd and step == 7 else "usual": ones()})
    for _step in range(8):
        for _tied in ["norm", "head" if odd else "embedding", "bias"]:
            sums()
    for _shard in [f"shard{(step * (rank + 1)) % 5}" for step in range(12)]:
        sums()


def subgroup():
    pair = dist.new_group([1, 2])
    if rank > 0:
        is_stopped(
            lambda: dist.all_reduce(ones(rank), group=pair), "rank 1 called", "rank 2 called"
        )
        sums(pair)


def threads():
    group = dist.new_group()
    sums(group)
    finished = []

    def beside():
        if BACKEND == "nccl":
            torch.cuda.set_device(device)
        is_stopped(lambda: dist.all_reduce(ones(1 + odd), group=group), "size")
        finished.append(True)

    thread = threading.Thread(target=beside)
    # PyTorch lets one thread into NCCL at a time, so a race would make some ranks late.
    values = ones()
    work = dist.all_reduce(values, async_op=True)
    thread.start()
    work.wait()
    assert values.tolist() == [WORLD] * 4
    thread.join()
    assert finished


def late_rank():
    group = dist.new_group(timeout=SHORT_TIMEOUT)
    sums(group)

    store = dist.distributed_c10d._get_default_store()

    def come_first():
        values = ones()
        store.set(f"entering {rank}", "")
        dist.all_reduce(values, group=group)
        store.set(f"launched {rank}", "")
        values.tolist()

    def come_late():
        # Nothing shows that Gloo's worker thread has launched a call.
        state, pause_s = ("launched", 0) if BACKEND == "nccl" else ("entering", LATE_S)
        store.wait([f"{state} {other}" for other in range(WORLD) if other != rank])
        time.sleep(pause_s)
        dist.all_reduce(ones(), dist.ReduceOp.MAX, group=group)

    is_stopped(come_late if odd else come_first, "reduction", "cannot be used again")
    is_stopped(lambda: sums(group), "reduction")


def legal_only_because_asynchronous():
    first, second = dist.new_group(), dist.new_group()
    sums(first)
    sums(second)
    for _ in range(3):
        values = [ones(), ones()]
        order = [second, first] if odd else [first, second]
        works = [dist.all_reduce(v, group=group, async_op=True) for v, group in zip(values, order)]
        for work in works:
            work.wait()
        assert [each.tolist() for each in values] == [[WORLD] * 4] * 2


for scenario in (
    arguments,
    group_calls,
    keys,
    packed_keys,
    keys_that_may_differ,
    subgroup,
    threads,
    late_rank,
    legal_only_because_asynchronous,
):
    scenario()
    sums()
    os.write(1, f"passed: {scenario.__name__} on rank {rank}\n".encode())
os.write(1, f"rank {rank} has passed all\n".encode())
dist.barrier()
os._exit(0)
