"""Stacks alone, on real mpi4py, JAX and Ray. scripts/test-attach installs them."""

import importlib.util
import sys

import pytest
from attach.jobs import PROGRAMS, await_report
from e2e.product import line_of

# Each job gets a network of its own, with nothing but a loopback.
ALONE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Ray would look for its own address by way of a public one.
LOCAL = ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", "RAY_USAGE_STATS_ENABLED=0", "JAX_PLATFORMS=cpu"]
JOBS = {
    "mpi4py": ("mpi_job.py", ["mpiexec", "-n", "3"]),
    "jax": ("jax_job.py", []),
    "ray": ("ray_job.py", []),
}


@pytest.mark.parametrize("framework", JOBS)
def test_the_rank_that_is_elsewhere_is_named(spawn, tmp_path, framework):
    if importlib.util.find_spec(framework) is None:
        pytest.skip("run scripts/test-attach")
    name, launcher = JOBS[framework]
    program = PROGRAMS / name
    job = spawn(*ALONE, "env", f"HOME={tmp_path}", *LOCAL, *launcher, sys.executable, program)
    stuck, waiting = (f"{name}:{line_of(program, mark)}" for mark in ("# Stuck.", "# Waits."))

    def has_hung(report):
        first = report["findings"][0]
        return len(first["waiting"]) == 2 and f" is at {stuck}" in first["summary"]

    report = await_report(has_hung, job.pid)
    finding = report["findings"][0]
    assert report["ranks"] == 3
    assert finding["summary"].endswith(waiting)
    assert finding["sites"][0]["labels"]["step"] == 3
    # Ray's workers are numbered by pid.
    assert finding["culprits"] == [1] or (framework == "ray" and len(finding["culprits"]) == 1)
