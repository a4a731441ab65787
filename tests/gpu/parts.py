"""The parts, each of which is a list of checks that fits in one run."""

import math

from gpu.checks import Attach, Cost, Doctor, Guard, Job, Nvml, Probe
from gpu.facts import FACTS
from gpu.runner import PROGRAMS, ROOT
from jobs.answers import Case, all_cases

JOBS_PER_PART = 18
FIRST_HEALTHY_JOB = "healthy/ddp_buckets_unused_branches"


def lines_with(script, text):
    lines = [n for n, line in enumerate(script.read_text().splitlines(), 1) if text in line]
    assert lines, f"{script} lacks {text}"
    return lines


def healthy(script, ranks=2):
    return Case(script, "nccl", {"outcome": "healthy", "ranks": ranks})


def rank_1_at_fault(script, at, ranks=2, **answer):
    lines = lines_with(script, at) if at else []
    fault = {"outcome": "hangs", "ranks": ranks, "culprits": [[1]], "errors": 1, "lines": lines}
    return Case(script, "nccl", {**fault, **answer})


def risk(job):
    """Calls that truly differ can fault the GPU, so the likelier they are, the later a job runs."""
    kinds = set(job.case.answer.get("kinds", []))
    is_healthy = job.case.answer["outcome"] == "healthy"
    return "mismatch" in kinds, bool(kinds & {"skipped", "extra"}), not is_healthy, job.name


def corpus():
    cases = [case for case in all_cases().values() if case.backend == "nccl"]
    cases = [case for case in cases if not case.is_known_wrong]
    return sorted((Job(case.name.removesuffix("-nccl"), case) for case in cases), key=risk)


def first(jobs):
    script = ROOT / "docs/examples/train.py"
    readme = rank_1_at_fault(script, "dist.all_reduce", 3, kinds=["skipped"], mentions=["roi_acc"])
    (healthy_job,) = (job for job in jobs if job.name == FIRST_HEALTHY_JOB)
    return [Job("readme", readme, arguments=("nccl",)), healthy_job, Doctor()]


def driver():
    hang = rank_1_at_fault(PROGRAMS / "hang_in_empty_cache.py", "time.sleep", kinds=["stalled"])
    fault = rank_1_at_fault(PROGRAMS / "fault_in_kernel.py", None, 3, mentions=["assert"])
    return [
        Job("capture-while-pending", healthy(PROGRAMS / "capture_while_pending.py")),
        Job("exit-without-destroy", healthy(PROGRAMS / "exit_without_destroy.py")),
        Job("hang-in-empty-cache", hang, stand_in_variables={"GPULESS_BLOCKING_QUERY": "1"}),
        Job("fault-in-kernel", fault),
        Nvml(),
    ]


def attach():
    cases = all_cases()
    skipped, stuck = (cases[f"faults/{n}-nccl"] for n in ("uneven_batches", "loader_worker_stuck"))
    return [
        Attach("attach-stuck-loader", stuck),
        Attach("attach-stacks-and-ras", stuck, {"TORCH_FR_BUFFER_SIZE": "0"}),
        Attach("attach-other-backend", stuck, {"TORCH_DIST_USE_NCCL2": "0"}),
        Attach("attach-uneven-batches", skipped),
    ]


def other_callers():
    jax, cupy = PROGRAMS / "with_jax.py", PROGRAMS / "with_cupy.py"
    stuck = rank_1_at_fault(jax, "time.sleep", kinds=["stalled"])
    skipped = rank_1_at_fault(cupy, "allReduce", 3, kinds=["skipped"], mentions=["recall"])
    modest = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return [
        Job("jax-healthy", healthy(jax), "jax", modest),
        Job("jax-stuck", stuck, "jax", {**modest, "CASE_FAULT": "1"}),
        Job("cupy-healthy", healthy(cupy), "cupy"),
        Job("cupy-skipped-key", skipped, "cupy", {"CASE_FAULT": "1"}),
    ]


def all_parts():
    """By name, the most telling first."""
    jobs = corpus()
    parts = {
        "first": first(jobs),
        "probes": [Probe(fact) for fact in FACTS],
        "driver": driver(),
        "attach": attach(),
        "callers": other_callers(),
        "guard": [Guard()],
        "cost": [Cost()],
    }
    jobs = [job for job in jobs if job.name != FIRST_HEALTHY_JOB]
    size = math.ceil(len(jobs) / math.ceil(len(jobs) / JOBS_PER_PART))
    for number, start in enumerate(range(0, len(jobs), size), 1):
        parts[f"corpus-{number}"] = jobs[start : start + size]
    return parts
