"""mpirun, Ray Train and torchrun's own rendezvous, on hosts in network namespaces."""

import secrets
import shlex
from pathlib import Path

import pytest
from e2e.product import ABORTED, LOCKSTEP, PYTHON, analyze
from shim.harness import REPO, SHIM

EXAMPLES = REPO / "docs/examples"
COLLECTOR = "tcp://node0:7400"
CAUSE = "rank 1 skipped the all_reduce of 'roi_acc'"


@pytest.fixture
def collector(start, hosts):
    command = [LOCKSTEP, "collect", "--listen", "tcp://0.0.0.0:7400", "--trace-dir", "t"]
    return start(*hosts[0].command(*command)).await_output("collecting on")


def test_mpirun(start, hosts, collector, steps, tmp_path):
    ssh = tmp_path / "enter"
    entries = "".join(
        f'{host.name}) exec {shlex.join(map(str, host.command("sh", "-c")))} "$*";;\n'
        for host in hosts
    )
    ssh.write_text(f"#!/bin/sh\nhost=$1; shift\ncase $host in\n{entries}esac\n")
    ssh.chmod(0o700)
    mpirun = ["mpirun", "--allow-run-as-root", "--mca", "plm_rsh_agent", ssh, "-x", "LOCKSTEP_KEY"]
    mpirun += ["--mca", "plm_rsh_no_tree_spawn", "1", "--host", "node1,node2,node3"]
    run = [LOCKSTEP, "run", "--collector", COLLECTOR, "--on-fault", "abort", "--"]
    as_rank = f'STEPS_RANK=$OMPI_COMM_WORLD_RANK STEPS_ID_FILE={tmp_path}/id exec "$@"'
    job = ["sh", "-c", as_rank, "sh", *steps, 3, 9, "skip"]
    start(*hosts[0].command(*mpirun, *run, *job)).finish(ABORTED)
    (finding,) = analyze(hosts[0].folder / "t")["findings"]
    assert (finding["kind"], finding["culprits"], finding["hosts"]) == ("skipped", [1], ["node2"])


def test_ray_train(start, hosts, collector):
    ray = [PYTHON, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
    ray += ["--object-store-memory=100000000"]
    settings = {"GLOO_SOCKET_IFNAME": "eth0", "PYTHONUNBUFFERED": 1}
    settings["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    for host in hosts[:3]:
        role = ["--head", "--include-dashboard=false", "--num-cpus=2"]
        if host is not hosts[0]:
            role = [f"--address={hosts[0].address}:6379", "--num-cpus=1"]
        node = host.command(*ray, *role, f"--node-ip-address={host.address}")
        start(*node, **settings).await_output("Ray runtime started")
    driver = [PYTHON, Path(__file__).parent / "programs/ray_job.py", SHIM, COLLECTOR, EXAMPLES]
    start(*hosts[0].command(*driver), RAY_ADDRESS=f"{hosts[0].address}:6379", **settings)
    collector.await_output(CAUSE)
    report = analyze(hosts[0].folder / "t")
    assert [finding["culprits"] for finding in report["findings"]] == [[1]]


def test_torchrun_with_a_rendezvous_that_picks_the_first_node(start, hosts):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nnodes=3", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=node2:29400", "--max-restarts=3", EXAMPLES / "train.py"]
    run = [LOCKSTEP, "run", "--on-fault", "abort", "--", *launcher]
    nodes = [start(*host.command(*run), GLOO_SOCKET_IFNAME="eth0") for host in hosts[:3]]
    assert all(CAUSE in node.finish(ABORTED).stderr for node in nodes)
    assert sum("collecting for all nodes" in node.stderr for node in nodes) == 1
