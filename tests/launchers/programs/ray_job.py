"""ray_job.py SHIM COLLECTOR EXAMPLES: the README's job on three Ray Train workers."""

import sys

import ray
from ray.train import ScalingConfig
from ray.train.torch import TorchTrainer

shim, collector, examples = sys.argv[1:]


def work():
    sys.path.insert(0, examples)
    import torch
    import train

    train.train(torch.device("cpu"))


ray.init(runtime_env={"env_vars": {"LD_PRELOAD": shim, "LOCKSTEP_COLLECTOR": collector}})
TorchTrainer(work, scaling_config=ScalingConfig(num_workers=3)).fit()
