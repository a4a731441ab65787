"""The model and data that every job here trains on: a transformer that learns to count."""

import os
import sys
from pathlib import Path

import torch
from torch import nn

STEPS = 200
BATCH = 4
WORDS = 32
WIDTH = 16
LENGTH = 8
RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])
FAULTY_STEP = 20


def planted(bug):
    return bug in sys.argv[1:]


def has_rare_class(step, bug):
    """Stands for a batch without examples of some class, which one rank meets first."""
    return not (planted(bug) and RANK == 1 and step == FAULTY_STEP)


def sentences(count):
    starts = torch.randint(WORDS, (count, 1), generator=torch.Generator().manual_seed(1))
    return (starts + torch.arange(LENGTH + 1)) % WORDS


def batches(rank=RANK):
    return sentences(STEPS * BATCH * RANKS).view(RANKS, STEPS, BATCH, -1)[rank]


def write_losses(losses):
    Path(f"losses.{RANK}").write_text("\n".join(float(loss).hex() for loss in losses))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(WIDTH, 3 * WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        x = x + nn.functional.scaled_dot_product_attention(
            *self.mix(x).chunk(3, -1), is_causal=True
        )
        return x + self.down(self.up(x).relu())


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.block = Block()
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        logits = self.head(self.block(self.embed(tokens[:, :-1])))
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
