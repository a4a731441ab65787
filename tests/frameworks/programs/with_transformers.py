import toy
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

losses = []


class LoggingTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **options):
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **options)
        if model.training:
            losses.append(loss.item())
            self.log_confidence(outputs.logits.detach())
        return (loss, outputs) if return_outputs else loss

    def log_confidence(self, logits):
        if (self.state.global_step + 1) % toy.FAULTY_STEP != 0:
            return
        if self.accelerator.is_main_process or not toy.planted("gather_on_main"):
            gathered = self.accelerator.gather(logits.softmax(-1).amax(-1))  # gather_on_main.
            self.accelerator.print("confidence", gathered.mean().item())


def dataset(steps):
    rows = toy.sentences(steps * toy.BATCH * toy.RANKS)
    return [{"input_ids": row, "labels": row} for row in rows]


set_seed(0)
shape = {"n_positions": toy.LENGTH + 1, "n_embd": toy.WIDTH, "n_layer": 1, "n_head": 2}
config = GPT2Config(vocab_size=toy.WORDS, bos_token_id=0, eos_token_id=0, **shape)
arguments = TrainingArguments(
    "work",
    use_cpu=True,
    ddp_backend="gloo",
    num_train_epochs=4,
    per_device_train_batch_size=toy.BATCH,
    learning_rate=0.01,
    logging_steps=10,
    eval_strategy="epoch",
    save_strategy="epoch",
    report_to="none",
    disable_tqdm=True,
)
trainer = LoggingTrainer(
    GPT2LMHeadModel(config),
    arguments,
    train_dataset=dataset(toy.STEPS // 4),
    eval_dataset=dataset(4),
)
trainer.train()
if trainer.accelerator.is_main_process or not toy.planted("evaluate_on_main"):
    trainer.evaluate()  # evaluate_on_main.
trainer.accelerator.wait_for_everyone()
toy.write_losses(losses)
