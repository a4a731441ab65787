import deepspeed
import torch
import toy

deepspeed.init_distributed("gloo")
model = toy.Counter()
config = {
    "train_micro_batch_size_per_gpu": toy.BATCH,
    "gradient_clipping": 1.0,
    "zero_optimization": {
        "stage": 2 if toy.planted("stage_2") else 3,
        "reduce_bucket_size": 2000,
        "allgather_bucket_size": 2000,
        "stage3_prefetch_bucket_size": 2000,
        "stage3_param_persistence_threshold": 0,
    },
}
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)

losses = []
for step, tokens in enumerate(toy.batches(), 1):
    loss = engine(tokens)
    engine.backward(loss)
    engine.step()
    losses.append(loss.item())
    if step % 50 == 0 and (toy.RANK == 0 or not toy.planted("save_on_rank_zero")):
        engine.save_checkpoint("work")  # save_on_rank_zero.
toy.write_losses(losses)
