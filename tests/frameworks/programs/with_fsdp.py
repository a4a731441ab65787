import torch
import torch.distributed as dist
import toy
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

dist.init_process_group("gloo")
tensor_ranks = 1 if toy.planted("shards_only") else 2
shape = (toy.RANKS // tensor_ranks, tensor_ranks)
mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
model = toy.Counter()
plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
parallelize_module(model.block, mesh["tensor"], plan)
fully_shard(model.block, mesh=mesh["data"])
fully_shard(model, mesh=mesh["data"])
optimizer = torch.optim.AdamW(model.parameters(), 0.01)

losses = []
for step, tokens in enumerate(toy.batches(mesh["data"].get_local_rank()), 1):
    loss = model(tokens)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    if step % 50 != 0:
        continue
    if toy.RANK == 0 or not toy.planted("save_on_rank_zero"):
        whole = StateDictOptions(full_state_dict=True)
        weights = get_model_state_dict(model, options=whole)  # save_on_rank_zero.
        torch.save(weights, f"weights.{toy.RANK}")
    if toy.RANK == 0 or not toy.planted("sharded_save_on_rank_zero"):
        shards = model.state_dict()
        checkpoint.save(shards, checkpoint_id=f"step{step}")  # sharded_save_on_rank_zero.
toy.write_losses(losses)
dist.destroy_process_group()
