import lightning
import torch
import toy
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.counter = toy.Counter()
        self.losses = []

    def training_step(self, tokens):
        loss = self.counter(tokens)
        self.losses.append(loss.item())
        self.log("train_loss", loss, sync_dist=True)
        if toy.has_rare_class(self.global_step, "log_on_some_ranks"):
            self.log("rare_loss", loss / 10, sync_dist=True)  # log_on_some_ranks.
        self.log("perplexity", loss.exp(), sync_dist=True)
        if toy.planted("log_on_rank_zero") and self.global_step > 10 and self.global_rank == 0:
            norm = self.counter.head.weight.norm()
            self.log("head_norm", norm, sync_dist=True)  # log_on_rank_zero.
        return loss

    def validation_step(self, tokens):
        loss = self.counter(tokens)
        self.log("val_loss", loss, sync_dist=True)
        if not (toy.planted("epoch_log_on_some_ranks") and self.global_rank == 1):
            self.log("val_rare_loss", loss / 10, sync_dist=True)
        self.log("val_perplexity", loss.exp(), sync_dist=True)

    def on_train_epoch_end(self):
        if self.trainer.is_global_zero or not toy.planted("save_on_rank_zero"):
            self.trainer.save_checkpoint("last.ckpt")  # save_on_rank_zero.

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.01)


def loader(steps):
    return DataLoader(toy.sentences(steps * toy.BATCH * toy.RANKS), toy.BATCH)


lightning.seed_everything(0)
model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", devices=toy.RANKS, strategy="ddp", max_epochs=4, enable_progress_bar=False
)
trainer.fit(model, loader(toy.STEPS // 4), loader(4))  # epoch_log_on_some_ranks.
toy.write_losses(model.losses)
