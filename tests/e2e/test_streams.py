"""Verdicts that need streams, on the GPU stand-in."""

import json
import subprocess
from pathlib import Path

import pytest
from e2e.product import ABORTED, analyze, line_of, torchrun
from shim.harness import GPULESS, build_setting, rig_libraries

SOURCE = Path(__file__).parent / "programs/stream_faults.c"
NCCL_AND_GLOO = SOURCE.with_name("nccl_and_gloo.py")
SANITIZERS = build_setting("LOCKSTEP_SANITIZE")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / SOURCE.stem
    command = ["cc", "-g", SOURCE, "-o", program, f"-L{rig_libraries()}"]
    command += ["-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE")]
    command += ["-l:libnccl.so.2", "-l:libcudart.so.13", "-l:libcuda.so.1"]
    subprocess.run(command + [f"-fsanitize={SANITIZERS}"] * bool(SANITIZERS), check=True)
    return program


@pytest.fixture
def findings(lockstep, program, tmp_path):
    """Runs a scenario. One that is to be ABORTED is ended at its first error."""

    def run(status, *scenario, stall_after="1s", **variables):
        options = ["--trace-dir", "t", "--stall-after", stall_after]
        options += ["--on-fault", "abort"] * (status == ABORTED)
        lockstep("run", *options, "--", GPULESS, program, *scenario, **variables).finish(status)
        return analyze(tmp_path / "t")["findings"]

    return run


def errors_in(findings):
    return [finding for finding in findings if finding["severity"] == "error"]


def only_error(findings, kinds, culprits, comment, source=SOURCE):
    (error,) = errors_in(findings)
    assert error["kind"] in kinds and error["culprits"] == culprits, error["summary"]
    cited = [(site["file"], site["line"]) for site in error["sites"]]
    assert (str(source), line_of(source, comment)) in cited, error["summary"]
    return error


@pytest.mark.parametrize("scenario", ["two_groups_tied", "three_groups_tied"])
def test_opposite_orders_on_tied_streams_are_proven(findings, scenario):
    found = findings(ABORTED, scenario, stall_after="1h")
    only_error(found, {"deadlock", "reordered"}, [1], "// on each group")


def test_opposite_orders_without_a_tie_only_warn(findings):
    assert [finding["severity"] for finding in findings(0, "two_groups_untied")] == ["warning"]


def test_a_call_queued_behind_a_stuck_one_is_no_second_cause(findings):
    only_error(findings(ABORTED, "queued_behind"), {"stalled"}, [1], "// first cause")


@pytest.mark.skipif(bool(SANITIZERS), reason="PyTorch is not instrumented")
def test_a_cycle_through_nccl_and_gloo(lockstep, tmp_path):
    options = ["--trace-dir", "t", "--on-fault", "abort"]
    job = [GPULESS, *torchrun(2, NCCL_AND_GLOO)]
    lockstep("run", *options, "--", *job, GLOO_SOCKET_IFNAME="lo").finish(ABORTED)
    found = analyze(tmp_path / "t")["findings"]
    only_error(found, {"deadlock", "reordered"}, [1], "# on Gloo", NCCL_AND_GLOO)


def test_a_gpu_that_has_not_reached_the_call_is_named(findings):
    found = findings(ABORTED, "steps", GPULESS_BUSY="1:4")
    only_error(found, {"stalled"}, [1], "// each step")


def test_the_transport_is_blamed_once_every_kernel_has_started(findings):
    found = findings(ABORTED, "steps", GPULESS_STALL="1:4")
    only_error(found, {"transport"}, [], "// each step")


@pytest.mark.parametrize(("code", "name"), [(700, "ILLEGAL_ADDRESS"), (710, "ASSERT")])
def test_the_gpu_that_faulted_is_named_after_all_have_died(findings, code, name):
    (error,) = errors_in(findings(1, "steps", "watchdog", GPULESS_FAULT=f"2:4:{code}"))
    assert error["culprits"] == [2]
    assert f"CUDA_ERROR_{name}" in json.dumps(error)


@pytest.mark.parametrize(("version", "arguments"), [(22809, []), (23203, ["finalize"])])
def test_closing_in_opposite_orders(findings, version, arguments):
    found = findings(ABORTED, "closes_in_opposite_orders", *arguments, GPULESS_NCCL_VERSION=version)
    only_error(found, {"deadlock"}, [0, 1], "// closes")


@pytest.mark.parametrize("arguments", [[], ["abort"]])
def test_closing_with_a_graph_alive(findings, arguments):
    found = findings(ABORTED, "graph_outlives_communicator", *arguments)
    error = only_error(found, {"deadlock", "stalled"}, [0, 1], "// with a graph alive")
    assert "graph" in error["summary"]


def test_first_use_of_a_peer_is_a_wait_like_any_other(findings):
    found = findings(ABORTED, "both_send_first", stall_after="1h")
    only_error(found, {"deadlock"}, [0, 1], "// first send")


def test_replays_of_different_graphs(findings):
    found = findings(ABORTED, "different_graphs", stall_after="1h")
    only_error(found, {"mismatch"}, [2], "// replay")


def test_a_receive_inside_a_replay_names_its_sender(findings):
    found = findings(ABORTED, "replayed_message_never_sent")
    only_error(found, {"stalled"}, [1], "// message in a graph")


def test_a_ragged_all_to_all_is_one_call(findings):
    found = findings(ABORTED, "ragged_all_to_all", stall_after="1h")
    error = only_error(found, {"mismatch"}, [1], "// ragged")
    assert "all_to_all" in error["summary"]


@pytest.mark.parametrize(
    ("scenario", "comment"), [("nonblocking_split", "// split"), ("grow", "// grow")]
)
def test_a_rank_that_never_comes_is_named(findings, scenario, comment):
    only_error(findings(ABORTED, scenario, "absent"), {"init", "stalled"}, [1], comment)


@pytest.mark.parametrize(
    ("scenario", "stall_after"),
    [
        ("all_to_all_three_ways", "1m"),
        ("nonblocking_split", "1m"),
        ("init_polled_late", "1s"),
        ("grow", "1m"),
        ("one_thread_on_default_streams", "1m"),
    ],
)
def test_a_correct_job_gets_no_error(findings, scenario, stall_after):
    assert errors_in(findings(0, scenario, stall_after=stall_after)) == []
