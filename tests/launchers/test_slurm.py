"""A real slurmctld and three slurmd, each in a network namespace."""

import os
import subprocess

import pytest
from e2e.product import ABORTED, LOCKSTEP, PYTHON, analyze
from shim.harness import REPO, wait_for

EXAMPLE = REPO / "docs/examples/train.py"
CAUSE = "rank 1 skipped the all_reduce of 'roi_acc'"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node0
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/linear
MpiDefault=none
NodeName=node[1-3] CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def srun(start, hosts, tmp_path):
    configuration = tmp_path / "slurm.conf"
    configuration.write_text(CONFIGURATION.format(folder=tmp_path))
    # A namespace has no cgroups mounted. Named outright, this plug-in looks for none until used.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
    start("munged", "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *files)
    wait_for((tmp_path / "munge.socket").exists)
    start(*hosts[0].command("slurmctld", "-D"), SLURM_CONF=configuration)
    for host in hosts[1:]:
        start(*host.command("slurmd", "-D", "-N", host.name), SLURM_CONF=configuration)

    def idle_nodes():
        command = hosts[0].command("env", f"SLURM_CONF={configuration}", "sinfo", "-h", "-o%D %t")
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    wait_for(lambda: idle_nodes() == "3 idle")
    return lambda *words: start(
        *hosts[0].command("srun", "--nodes=3", *words),
        SLURM_CONF=configuration,
        GLOO_SOCKET_IFNAME="eth0",
    )


def test_a_torchrun_per_node_is_aborted_everywhere(srun, hosts):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nnodes=3", "--rdzv-backend=c10d"]
    run = [LOCKSTEP, "run", "--on-fault", "abort", "--"]
    job = srun(*run, *launcher, "--rdzv-endpoint=node1:29400", EXAMPLE).finish(ABORTED)
    assert job.stderr.count(CAUSE) >= 3
    (trace,) = (hosts[0].folder / "lockstep-traces").iterdir()
    (finding,) = analyze(trace)["findings"]
    assert (finding["culprits"], finding["hosts"]) == ([1], ["node2"])


def test_a_task_per_rank_runs_clean(srun, steps, tmp_path):
    as_rank = f'STEPS_RANK=$SLURM_PROCID STEPS_ID_FILE={tmp_path}/id exec "$@"'
    job = srun(LOCKSTEP, "run", "--", "sh", "-c", as_rank, "sh", *steps, 3, 9).finish()
    assert job.stdout == "sum 6\n"
    assert job.stderr.endswith("lockstep: no fault in 81 calls by 3 ranks\n")
