"""A report looks past an installed package. tests/frameworks has the real ones."""

from pathlib import Path

from e2e.product import ABORTED, analyze, line_of, torchrun
from shim.harness import GPULESS

SCRIPT = Path(__file__).parent / "programs/uses_a_framework.py"
PACKAGE = """
import torch.distributed as dist

def reduce(value, how="sum"):
    dist.all_reduce(value)

def reduce_gradient(gradient):
    reduce(gradient)

def record(tag, value):
    reduce(value)
"""


def test_a_packages_hook_and_its_only_key(lockstep, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "trainer.py").write_text(PACKAGE)
    options = ["--trace-dir", "t", "--on-fault", "abort"]
    job = [GPULESS, *torchrun(2, SCRIPT)]
    lockstep("run", *options, "--", *job, PYTHONPATH=packages).finish(ABORTED)

    (finding,) = analyze(tmp_path / "t")["findings"]
    recorded, backward = line_of(SCRIPT, "trainer.record"), line_of(SCRIPT, "loss.backward")
    # On a GPU the hook runs on one of autograd's threads, whose stack has no line of the user's.
    cited = [(Path(site["file"]), site["line"]) for site in finding["sites"]]
    assert cited == [(SCRIPT, recorded), (SCRIPT, backward)]
    assert finding["summary"].startswith(
        f"rank 0 made an extra all_reduce of 'accuracy' at {SCRIPT.name}:{recorded}"
    )
