"""One job on several hosts that share nothing but the key."""

import signal

import pytest
from e2e.product import ABORTED, LOCKSTEP, PYTHON, analyze, line_of
from shim.harness import PATIENCE_S, REPO, wait_for

EXAMPLE = REPO / "docs/examples/train.py"
COLLECTOR = "tcp://node0:7400"


@pytest.fixture
def tasks(start, hosts, steps, tmp_path):
    """Starts a rank on each of three hosts, with the variables that srun gives its tasks."""

    def start_tasks(*arguments, options=(), on=hosts[:3], **variables):
        return [
            start(
                *host.command(LOCKSTEP, "run", "--trace-dir", "t", *options, "--"),
                *[*steps, len(on), *arguments],
                STEPS_RANK=rank,
                STEPS_ID_FILE=tmp_path / "id",
                SLURM_JOB_ID=4711,
                SLURM_STEP_ID=0,
                SLURM_STEP_NODELIST="node[0-2]",
                SLURM_STEP_NUM_TASKS=len(on),
                SLURM_NTASKS=len(on),
                SLURM_PROCID=rank,
                SLURM_NODEID=hosts.index(host),
                **variables,
            )
            for rank, host in enumerate(on)
        ]

    return start_tasks


def calls_seen(host):
    trace = host.folder / "t"
    return analyze(trace)["collectives"] if any(trace.glob("*.lockstep")) else 0


def test_torchrun_nodes_find_one_collector_and_abort_together(start, hosts):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nnodes=4", "--master-addr=node0"]
    run = [LOCKSTEP, "run", "--trace-dir", "t", "--on-fault", "abort", "--", *launcher]
    nodes = [
        start(*host.command(*run, f"--node-rank={rank}", EXAMPLE), GLOO_SOCKET_IFNAME="eth0")
        for rank, host in enumerate(hosts)
    ]
    line = line_of(EXAMPLE, "dist.all_reduce(value)")
    for node in nodes:
        assert f"rank 1 skipped the all_reduce of 'roi_acc' at train.py:{line}" in (
            node.finish(ABORTED).stderr
        )
    (finding,) = analyze(hosts[0].folder / "t")["findings"]
    assert (finding["culprits"], finding["hosts"]) == ([1], ["node1"])


def test_tasks_find_one_collector_also_where_a_node_has_several(tasks, hosts):
    runs = [run.finish() for run in tasks(9, on=[hosts[0], hosts[0], hosts[1]])]
    verdicts = [run.stderr.splitlines()[-1] for run in runs if run.stderr]
    assert verdicts == ["lockstep: no fault in 81 calls by 3 ranks"]


def test_a_partition_blames_nobody_and_loses_nothing(tasks, hosts):
    runs = tasks(9, "pause", STEPS_LINGER=1)
    wait_for(lambda: calls_seen(hosts[0]) >= 27)
    hosts[1].plug("down")
    runs[0].await_output("note: node1 is unreachable")
    runs[1].process.stdin.write(b"\n")
    runs[1].process.stdin.flush()
    runs[0].await_output("sum 6")
    hosts[1].plug("up")
    runs[0].await_output("node1 was unreachable for")
    for run in reversed(runs):
        run.finish()
    report = analyze(hosts[0].folder / "t")
    assert (report["verdict"], report["collectives"], report["limitations"]) == ("ok", 81, [])
    assert all(finding["culprits"] == [] for finding in report["findings"])


def test_a_signal_to_another_node_is_an_interruption(tasks, hosts):
    runs = tasks(9, "pause")
    wait_for(lambda: calls_seen(hosts[0]) >= 27)
    assert runs[1].signal(signal.SIGTERM).process.wait(PATIENCE_S) == 128 + signal.SIGTERM
    runs[0].await_output("SIGTERM")
    report = analyze(hosts[0].folder / "t")
    assert [finding["kind"] for finding in report["findings"]] == ["interrupted"]


def test_a_restarted_collector_gets_all_through_the_relays(start, tasks, hosts):
    collect = hosts[0].command(LOCKSTEP, "collect", "--listen", "tcp://0.0.0.0:7400", "--trace-dir")
    first = start(*collect, "first").await_output("collecting on")
    runs = tasks(9, "pause", options=["--collector", COLLECTOR], on=hosts[1:])
    runs[1].await_output("pausing")
    wait_for(lambda: any((hosts[0].folder / "first").glob("*.lockstep")))
    wait_for(lambda: analyze(hosts[0].folder / "first")["collectives"] >= 27)
    first.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    runs[0].await_output(f"the collector at {COLLECTOR} was lost")
    second = start(*collect, "t")
    wait_for(lambda: calls_seen(hosts[0]) >= 27)
    for run in runs[1], runs[0], runs[2]:
        run.finish()
    second.signal(signal.SIGTERM).finish()
    assert second.stderr.endswith("lockstep: no fault in 81 calls by 3 ranks\n")
