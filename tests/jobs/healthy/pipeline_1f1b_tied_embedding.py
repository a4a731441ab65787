"""A three-stage 1F1B pipeline whose first and last stage share an embedding matrix."""

import copy
import os
from collections import OrderedDict
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

torch.manual_seed(0)
norm = nn.LayerNorm(8)
parts = [
    nn.Sequential(OrderedDict(embed=nn.Embedding(11, 8), norm=norm)),
    nn.Sequential(OrderedDict(mix=nn.Linear(8, 8), act=nn.Tanh())),
    nn.Sequential(OrderedDict(norm=norm, head=nn.Linear(8, 11, bias=False))),
]
parts[2].head.weight = parts[0].embed.weight
reference = nn.Sequential(*parts).to(device)
module = copy.deepcopy(parts[rank])
tokens, targets = torch.randint(11, (2, 3, 12)).to(device)
ends = dist.new_group([0, world - 1], timeout=TIMEOUT)
tied = {0: ["embed.weight"], world - 1: ["head.weight"]}.get(rank, [])
if tied:
    tied += ["norm.weight", "norm.bias"]

stage = PipelineStage(module, rank, world, device)
schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=nn.functional.cross_entropy)
for step in range(3):
    module.zero_grad()
    if rank == 0:
        schedule.step(tokens[step])
    elif rank == world - 1:
        schedule.step(target=targets[step])
    else:
        schedule.step()
    grads = {name: module.get_parameter(name).grad for name in tied}
    for name in grads:
        dist.all_reduce(grads[name], group=ends)
    if BACKEND == "gloo":
        reference.zero_grad()
        nn.functional.cross_entropy(reference(tokens[step]), targets[step]).backward()
        for mine, expected in zip(module.parameters(), parts[rank].parameters()):
            torch.testing.assert_close(mine.grad, expected.grad)
dist.barrier()
dist.destroy_process_group()
