"""What scripts/test-aarch64 runs on its emulated machine, beside tests from other folders."""

import os
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attach.jobs import Nursery, await_report
from jobs.answers import all_cases, judge_attached
from shim.harness import BUILD, PATIENCE_S

SHARDS = 8


def test_the_machine_has_a_grace_nodes_pages_and_signs_pointers():
    assert (platform.machine(), os.sysconf("SC_PAGESIZE")) == ("aarch64", 65536)
    assert "paca" in Path("/proc/cpuinfo").read_text().split()


@pytest.mark.parametrize("program", ["sites_test", "shim_test", "unit_tests"])
def test_the_unit_tests(program, tmp_path):
    fewer_seeds = {"LOCKSTEP_TEST_PROGRAMS": "10", "LOCKSTEP_TEST_DAMAGES": "10"}

    def run_shard(index):
        shard = {"GTEST_TOTAL_SHARDS": str(SHARDS), "GTEST_SHARD_INDEX": str(index)}
        return subprocess.run(
            [BUILD / "tests/bin" / program, "--gtest_brief=1"],
            cwd=tmp_path,
            env={**os.environ, **fewer_seeds, **shard},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done in pool.map(run_shard, range(SHARDS)):
            assert done.returncode == 0, done.stdout


def test_attach_reads_the_calls_of_real_pytorch(tmp_path):
    case = all_cases()["faults/loss_key_missing_last-gloo"]

    def is_right(report):
        problems = judge_attached(case, report)
        print(report["collectives"], "calls:", *problems, *report["limitations"], flush=True)
        return not problems

    nursery = Nursery()
    try:
        launcher = nursery.start(case.script, case.answer["ranks"], tmp_path)
        report = await_report(is_right, launcher)
    finally:
        nursery.close()
    assert report["collectives"] > 0
