"""Faults of a host, and faults of a program on a host that has some.

The scenarios mostly wait, so they all run at once, and each test collects its own.
"""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster.network import network
from e2e.product import ABORTED, LOCKSTEP, PYTHON, Command, analyze
from machines import faults
from shim.harness import GPULESS, PATIENCE_S, REPO, rig_libraries, wait_for

PROGRAMS = Path(__file__).parent / "programs"
JOB = [GPULESS, PYTHON, PROGRAMS / "job.py"]
HAS_HOSTS = subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode == 0
HOST = "node1" if HAS_HOSTS else socket.gethostname()
ABORT = ["--on-fault", "abort", "--abort-grace", "0"]
STALL = ["--stall-after", "3s"]


@contextlib.contextmanager
def running(folder, options, *job, inside=(), **variables):
    words = [*inside, LOCKSTEP, "run", "--trace-dir", "trace", *options, "--", *job]
    command = Command(words, folder, "run", variables)
    try:
        yield command
    finally:
        command.kill()


def first_finding(folder):
    report = analyze(folder / "trace")
    finding = report["findings"][0]
    suspects = [suspect["host"] for suspect in report["suspect_hosts"]]
    listing = [LOCKSTEP, "analyze", "--format=hosts", folder / "trace"]
    assert subprocess.run(listing, capture_output=True, text=True).stdout.split() == suspects
    return finding, "\n".join(finding["origin_evidence"]), suspects


def nvml(folder, **files):
    """Compiles the stand-in, and returns the variable that makes a sender load it."""
    headers = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")
    compiler = ["cc", "-shared", "-fPIC", f"-isystem{headers}", f'-DNVML_STATE="{folder}"']
    subprocess.run([*compiler, PROGRAMS / "nvml.c", "-o", folder / "nvml.so"], check=True)
    write(folder, **files)
    return {"LOCKSTEP_NVML": folder / "nvml.so"}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


def await_first_readings(command, folder):
    command.await_output("pausing")
    wait_for(lambda: len(list(folder.glob("read-*"))) == 2)


def memory_limit_on_one_host(folder):
    with (
        faults.memory_limit(96 << 20) as cgroup,
        running(folder, ABORT, *JOB, "eat_memory", CGROUP=cgroup) as command,
    ):
        command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["kind"], finding["culprits"], finding["origin"]) == ("exited", [1], "machine")
    assert re.search(r"oom_kill in \S+ rose from 0 to 1, under a limit of 96 MiB", evidence)
    assert suspects == [HOST]
    assert "96 MiB" not in str(analyze("--redact", folder / "trace"))
    assert HOST not in str(analyze("--redact", folder / "trace")["suspect_hosts"])


def kill_after_an_old_oom_kill(folder):
    with faults.memory_limit(96 << 20) as cgroup:
        hog = f"echo $$ > {cgroup}/cgroup.procs; exec tail /dev/zero"
        assert subprocess.run(["sh", "-c", hog]).returncode == -9
        with running(folder, ABORT, *JOB, "pause", CGROUP=cgroup) as command:
            command.await_output("pausing")
            os.kill(int((folder / "pid").read_text()), 9)
            command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["kind"], finding["origin"], suspects) == ("exited", "unknown", [])
    assert "oom_kill" not in evidence


def cpu_quota_that_delays(folder):
    with (
        faults.cpu_quota(3) as cgroup,
        running(folder, ["--stall-after", "2s"], *JOB, "compute", 5) as command,
    ):
        command.await_output("pausing")
        (cgroup / "cgroup.procs").write_text((folder / "pid").read_text())
        command.type_line().finish()
    finding, evidence, suspects = first_finding(folder)
    assert (finding["origin"], suspects) == ("machine", [])
    assert "starved" in evidence or "periods as throttled" in evidence


def endless_loop_under_a_cpu_quota(folder):
    with (
        faults.cpu_quota(3) as cgroup,
        running(folder, [*STALL, *ABORT], *JOB, "compute", 1e6) as command,
    ):
        command.await_output("pausing")
        (cgroup / "cgroup.procs").write_text((folder / "pid").read_text())
        command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert "periods as throttled" in evidence
    assert (finding["origin"], suspects) == ("unknown", [])


def full_disk(folder):
    with (
        faults.small_disk(folder) as inside,
        running(folder, ABORT, *JOB, "write_for_ever", "disk/weights", inside=inside) as command,
    ):
        command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["origin"], suspects) == ("machine", [HOST])
    assert f"a disk is full: {folder}/disk has" in evidence


def frozen_disk(folder):
    with (
        faults.small_disk(folder) as inside,
        running(
            folder, [*STALL, *ABORT], *JOB, "write_for_ever", "disk/weights", inside=inside
        ) as command,
    ):
        command.await_output("pausing")
        with faults.frozen(inside):
            command.type_line().await_output("ending the job")
        command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["kind"], finding["origin"], suspects) == ("stalled", "machine", [HOST])
    assert re.search(r"the main thread is in state D.*, on \S+/disk/weights", evidence)


def link_taken_down(folder):
    with network(2, folder) as hosts:
        rank = [PYTHON, PROGRAMS / "gloo_rank.py"]
        ranks = [shlex.join(map(str, host.command(*rank, n))) for n, host in enumerate(hosts)]
        job = ["sh", "-c", f"{ranks[0]} & {ranks[1]}; wait"]
        with running(folder, [*STALL, *ABORT], *job, GLOO_SOCKET_IFNAME="eth0") as command:
            command.await_output("training")
            hosts[1].plug("down")
            command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["kind"], finding["origin"], suspects) == ("transport", "machine", ["node1"])
    assert "eth0 has lost its carrier" in evidence


def gpu_fault(folder, quoted, is_cause, **files):
    with running(folder, [*STALL, *ABORT], *JOB, "pause", **nvml(folder, ecc=5)) as command:
        await_first_readings(command, folder)
        write(folder, **files)
        command.process.wait(PATIENCE_S)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["origin"], suspects) == (("machine", [HOST]) if is_cause else ("unknown", []))
    assert quoted in evidence if quoted else "NVML" not in evidence


def hardware_xid(folder):
    gpu_fault(folder, "Xid 79 on GPU 1", True, xid="1 79")


def programs_xid(folder):
    gpu_fault(folder, "Xid 31 on GPU 1", False, xid="1 31")


def xid_on_another_jobs_gpu_and_old_ecc_errors(folder):
    gpu_fault(folder, "", False, xid="0 79")


def new_ecc_error(folder):
    gpu_fault(folder, "ECC errors on GPU 1 rose from 5 to 6", True, ecc=6)


def lost_gpu(folder):
    gpu_fault(folder, "GPU 1 has fallen off the bus", True, lost=1)


def hot_gpu(folder):
    gpu_fault(folder, "HwThermalSlowdown on GPU 1", False, reasons=0x48)


def exception_beside_a_hardware_xid(folder):
    with running(folder, ABORT, *JOB, "raise_error", **nvml(folder)) as command:
        await_first_readings(command, folder)
        write(folder, xid="1 79")
        command.finish(ABORTED)
    finding, _, suspects = first_finding(folder)
    assert (finding["origin"], suspects) == ("program", [])


def hung_and_missing_sources(folder):
    variables = {**nvml(folder, hang=1), "LOCKSTEP_SYSFS": folder}
    with running(folder, [*STALL, *ABORT], *JOB, "pause", **variables) as command:
        assert command.process.wait(PATIENCE_S) == ABORTED
    finding, _, suspects = first_finding(folder)
    assert (finding["kind"], finding["origin"], suspects) == ("stalled", "unknown", [])
    assert {"NVML (no answer)", "InfiniBand (no device)"} <= set(finding["unread"])
    assert "NVML (no answer)" in " ".join(command.stderr.split())


def infiniband_down_on_every_host(folder):
    used, idle = (folder / f"class/infiniband/mlx5_{n}/ports/1" for n in range(2))
    for port in used, idle:
        write(port, state="4: ACTIVE")
        write(port / "counters", port_xmit_data=7, link_downed=3, symbol_error=9)
    variables = {**nvml(folder), "LOCKSTEP_SYSFS": folder, "GPULESS_STALL": "1:3"}
    with running(folder, [*STALL, *ABORT], *JOB, "pause", **variables) as command:
        await_first_readings(command, folder)
        write(used / "counters", port_xmit_data=10**9)
        for port in used, idle:
            write(port, state="1: DOWN")
        command.finish(ABORTED)
    finding, evidence, suspects = first_finding(folder)
    assert (finding["kind"], finding["origin"]) == ("transport", "machine")
    assert "the state of mlx5_0 port 1 is 1: DOWN" in evidence
    assert "mlx5_1" not in evidence and "symbol_error" not in evidence
    assert suspects == ([] if HAS_HOSTS else [HOST])


def requeue(folder, fault, **files):
    """Runs the manual's script, and returns what it gave to sbatch."""
    write(
        folder / "bin",
        srun='#!/bin/sh\nexec "$@"',
        sbatch='#!/bin/sh\necho "$RETRIES $*" > submitted',
    )
    for tool in (folder / "bin").iterdir():
        tool.chmod(0o755)
    path = f"{folder}/bin:{LOCKSTEP.parent}:{os.environ['PATH']}"
    variables = {**nvml(folder), "PATH": path, "SLURM_JOB_ID": 7, "EXCLUDED": "node9"}
    command = Command([REPO / "docs/examples/requeue.sh", *JOB, fault], folder, "run", variables)
    try:
        await_first_readings(command, folder)
        write(folder, **files)
        command.finish(ABORTED)
    finally:
        command.kill()
    return [file.read_text() for file in folder.glob("submitted")]


def requeue_after_a_hosts_fault(folder):
    (words,) = requeue(folder, "raise_cuda_error", xid="1 48")
    assert words.startswith(f"1 --exclude=node9,{HOST} {REPO}/docs/examples/requeue.sh ")


def no_requeue_after_a_programs_fault(folder):
    assert requeue(folder, "raise_error") == []


SCENARIOS = [
    link_taken_down,
    cpu_quota_that_delays,
    endless_loop_under_a_cpu_quota,
    frozen_disk,
    hardware_xid,
    programs_xid,
    xid_on_another_jobs_gpu_and_old_ecc_errors,
    new_ecc_error,
    lost_gpu,
    hot_gpu,
    hung_and_missing_sources,
    infiniband_down_on_every_host,
    memory_limit_on_one_host,
    kill_after_an_old_oom_kill,
    full_disk,
    exception_beside_a_hardware_xid,
    requeue_after_a_hosts_fault,
    no_requeue_after_a_programs_fault,
]


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    rig_libraries()
    chosen = [
        item.callspec.params["scenario"]
        for item in request.session.items
        if item.module is request.module
    ]
    with ThreadPoolExecutor(8) as pool:
        yield {each: pool.submit(each, tmp_path_factory.mktemp(each.__name__)) for each in chosen}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_origin(outcomes, scenario):
    outcomes[scenario].result()
