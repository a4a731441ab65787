import torch
import torch.distributed as dist
import toy
from torch.nn.parallel import DistributedDataParallel


def average_eagerly(logs):
    for name, value in logs.items():
        dist.all_reduce(value)  # unequal_keys.
        logs[name] = value / toy.RANKS


@torch.compile  # unequal_keys_in_graph.
def average(logs):
    averages = {}
    for name, value in logs.items():
        total = value.clone()
        dist.all_reduce(total)
        averages[name] = total / toy.RANKS
    return averages


dist.init_process_group("gloo")
model = torch.compile(DistributedDataParallel(toy.Counter()))
optimizer = torch.optim.AdamW(model.parameters(), 0.01)

losses = []
for step, tokens in enumerate(toy.batches()):
    loss = model(tokens)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

    logs = {"loss": loss.detach().clone()}
    if toy.has_rare_class(step, "unequal_keys"):
        logs["rare_loss"] = loss.detach() / 10
    logs["perplexity"] = loss.detach().exp()
    average_eagerly(logs)

    counts = {"ones": (tokens == 1).sum()}
    if toy.has_rare_class(step, "unequal_keys_in_graph"):
        counts["zeros"] = (tokens == 0).sum()
    average(counts)
    losses.append(logs["loss"].item())
toy.write_losses(losses)
dist.destroy_process_group()
