import torch
import toy
from mmengine import dist
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel, MMDistributedDataParallel
from mmengine.runner import Runner


class Model(BaseModel):
    def __init__(self):
        super().__init__()
        self.counter = toy.Counter()
        self.losses = []

    def forward(self, tokens, mode):
        loss = self.counter(tokens)
        if mode == "predict":
            return [loss]
        step = len(self.losses)
        self.losses.append(loss.item())
        parts = {"loss_word": loss}
        if toy.has_rare_class(step, "unequal_keys"):
            parts["loss_rare"] = loss / 10
        parts["loss_decay"] = self.counter.head.weight.square().mean()

        counts = {"words": torch.tensor(tokens.numel() * 1.0)}
        if toy.has_rare_class(step, "unequal_keys_in_one_call"):
            counts["rare_words"] = (tokens == 0).sum().float()
        dist.all_reduce_dict(counts)  # unequal_keys_in_one_call.
        return parts

    def parse_losses(self, losses):
        total, logged = super().parse_losses(losses)
        for name, value in logged.items():
            logged[name] = value.detach().clone()
            dist.all_reduce(logged[name], "mean")  # unequal_keys.
        return total, logged


class MeanLoss(BaseMetric):
    default_prefix = "val"

    def process(self, data_batch, data_samples):
        self.results += [float(loss) for loss in data_samples]

    def compute_metrics(self, results):
        return {"loss": sum(results) / len(results)}


def loader(steps):
    return {
        "dataset": [{"tokens": row} for row in toy.sentences(steps * toy.BATCH * toy.RANKS)],
        "batch_size": toy.BATCH,
        "sampler": {"type": "DefaultSampler", "shuffle": True},
        "collate_fn": {"type": "default_collate"},
    }


# Runner's own way of doing these two needs a GPU.
torch.distributed.init_process_group("gloo")
model = MMDistributedDataParallel(module=Model())
runner = Runner(
    model=model,
    work_dir="work",
    launcher="pytorch",
    randomness={"seed": 0},
    optim_wrapper={"optimizer": {"type": "AdamW", "lr": 0.01}},
    train_dataloader=loader(toy.STEPS // 4),
    train_cfg={"by_epoch": True, "max_epochs": 4},
    val_dataloader=loader(4),
    val_cfg={},
    val_evaluator=[MeanLoss()],
)
runner.train()
toy.write_losses(model.module.losses)
