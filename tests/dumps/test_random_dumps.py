"""Seeded properties, over every recorder, both encodings, wrapped rings and missing ranks."""

import os
import random

import pytest
from dumps.recorder import DIALECTS, NCCL, NCCL2, Call, Job, save
from e2e.product import analyze

SEEDS = int(os.environ.get("LOCKSTEP_TEST_PROGRAMS", 60))


def random_job(rng, dialect):
    world = list(range(rng.randint(3, 8)))
    groups = [world]
    groups += [
        sorted(rng.sample(world, rng.randint(2, len(world)))) for _ in range(rng.randint(0, 4))
    ]
    step = [Call("all_reduce", line=9)]
    for line in range(10, rng.randint(11, 20)):
        group = rng.randrange(len(groups))
        operation = rng.choice(["all_reduce", "all_gather", "broadcast", "all_to_all", "send"])
        pair = tuple(rng.sample(groups[group], 2)) if operation == "send" else ()
        step.append(Call(operation, group, line, rng.randint(1, 9), pair=pair))
    job = Job(dialect, groups)
    for _ in range(rng.randint(2, 6)):
        for call in step:
            job.run(call, lambda rank: rng.expovariate(1000) + (rng.random() < 0.01) * rng.random())
        if rng.random() < 0.5:
            job.synchronise()
    return job, step


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
def test_a_healthy_job_gives_no_error_at_any_moment(dialect, tmp_path):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        job, _ = random_job(rng, dialect)
        moment, skew = rng.uniform(0, max(job.device.values())), rng.choice([0, 0.002, 0.05])
        options = {"ring": rng.choice([3, 10, 2000]), "pending_only": rng.random() < 0.3}
        # Without stacks, these would be the exception that docs/flight-recorder.md names.
        as_json = rng.random() < 0.5 and not (dialect == NCCL and options["pending_only"])
        ranks = rng.sample(job.groups[0], len(job.groups[0]) - (rng.random() < 0.3))
        for rank in ranks:
            lag = rng.uniform(0, 0.05) if dialect == NCCL2 else 0
            dump = job.dump(rank, moment + rng.uniform(0, skew), lag=lag, **options)
            save(tmp_path / str(seed) / f"rank_{rank}", dump, as_json)
        report = analyze(tmp_path / str(seed))
        assert (errors(report), report["ranks"]) == ([], len(ranks)), seed


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
def test_a_changed_argument_is_traced_to_its_rank_and_line(dialect, tmp_path):
    for seed in range(SEEDS // 3):
        rng = random.Random(seed)
        job, step = random_job(rng, dialect)
        culprit = rng.choice(job.groups[0])
        job.run(step[0], **{f"rank{culprit}": rng.choice([{"size": 5}, {"dtype": "Int"}])})
        (error,) = errors(analyze(job.write(tmp_path / str(seed), ring=rng.choice([3, 2000]))))
        assert (error["culprits"], error["sites"][0]["line"]) == ([culprit], 9), seed


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if not d.is_old_gloo], ids=str)
def test_a_rank_that_stops_is_the_only_one_named(dialect, tmp_path):
    for seed in range(SEEDS // 3):
        rng = random.Random(seed)
        job, step = random_job(rng, dialect)
        culprit, cut = rng.choice(job.groups[0]), rng.randrange(len(step))
        job.repeat(step[:cut], 1).stop(culprit)
        job.repeat(step[cut:] + step, 1)
        report = analyze(job.write(tmp_path / str(seed), as_json=rng.random() < 0.5))
        (finding,) = report["findings"]
        assert (finding["kind"], finding["culprits"]) == ("stalled", [culprit]), seed
