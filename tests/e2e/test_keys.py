"""Who may talk to a collector, and what it refuses."""

import random
import signal
import stat

import pytest
import zmq
from e2e.product import analyze, free_port
from shim.harness import KEY, SHIM, wait_for
from zmq.utils import z85

OTHER_KEY = "a7" * 32


@pytest.fixture
def address():
    return f"tcp://127.0.0.1:{free_port()}"


@pytest.fixture
def peer(address):
    """Connects a bare socket. It knows the collector's public key, but has `secret` as its own."""
    context = zmq.Context()
    context.linger = 0

    def connect(secret):
        socket = context.socket(zmq.DEALER)
        socket.curve_serverkey = zmq.curve_public(z85.encode(bytes.fromhex(KEY)))
        socket.curve_secretkey = z85.encode(bytes.fromhex(secret))
        socket.curve_publickey = zmq.curve_public(z85.encode(bytes.fromhex(secret)))
        socket.connect(address)
        return socket

    yield connect
    context.destroy(linger=0)


def test_the_first_use_makes_one_private_key(lockstep, tmp_path):
    runs = [lockstep("key", HOME=tmp_path, LOCKSTEP_KEY="") for _ in range(8)]
    printed = {run.finish().stdout for run in runs}
    (file,) = tmp_path.glob(".config/lockstep/*")
    assert printed == {file.read_text()}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    file.write_bytes(OTHER_KEY.upper().encode() + b"\r\n")
    assert lockstep("key", HOME=tmp_path, LOCKSTEP_KEY="").finish().stdout == OTHER_KEY + "\n"
    file.chmod(0o644)
    assert "chmod 600" in lockstep("key", HOME=tmp_path, LOCKSTEP_KEY="").finish(2).stderr


def test_a_malformed_key_is_refused_without_being_shown(lockstep):
    refusal = lockstep("collect", LOCKSTEP_KEY="hunter2").finish(2).stderr
    assert "LOCKSTEP_KEY is not a key" in refusal and "hunter2" not in refusal


@pytest.mark.parametrize("options", [{"LOCKSTEP_KEY": OTHER_KEY}, {"LOCKSTEP_INSECURE": 1}])
def test_a_sender_without_the_key_is_told_so(lockstep, start, steps, address, options):
    collector = lockstep("collect", "--listen", address).await_output("collecting on")
    job = start(*steps, 2, 9, "pause", LD_PRELOAD=SHIM, LOCKSTEP_COLLECTOR=address, **options)
    job.await_output("refused the key")
    collector.await_output("a peer without this collector's key was refused")
    assert job.finish().stdout.endswith("sum 3\n")
    assert "no collective" in collector.signal(signal.SIGTERM).finish().stderr


def test_run_names_a_wrong_key_once(lockstep, steps, address):
    lockstep("collect", "--listen", address).await_output("collecting on")
    run = lockstep("run", "--collector", address, "--", *steps, 3, 9, LOCKSTEP_KEY=OTHER_KEY)
    assert run.finish().stderr.count("refused the key") == 1
    assert run.stderr.count("\n") == 2


def test_a_collector_that_is_restarted_with_the_key_gets_all(lockstep, steps, address, tmp_path):
    wrong = lockstep("collect", "--listen", address, "--insecure").await_output("collecting on")
    run = lockstep("run", "--collector", address, "--", *steps, 2, 9, "pause")
    run.await_output("refused the key")
    wrong.signal(signal.SIGTERM).finish()
    right = lockstep("collect", "--listen", address)
    run.await_output("the collector answers again").finish()
    assert "no fault in 54 calls" in right.signal(signal.SIGTERM).finish().stderr


def test_insecure_needs_no_key(lockstep, steps, address):
    collector = lockstep("collect", "--listen", address, "--insecure", LOCKSTEP_KEY="none")
    collector.await_output("collecting on")
    run = ["run", "--collector", address, "--insecure", "--", *steps, 2, 9]
    lockstep(*run, LOCKSTEP_KEY="none").finish()
    assert "no fault in 54 calls" in collector.signal(signal.SIGTERM).finish().stderr


def test_the_public_key_alone_does_not_admit(lockstep, address, peer):
    collector = lockstep("collect", "--listen", address).await_output("collecting on")
    socket = peer(OTHER_KEY)
    socket.send(b"\xff not a message")
    collector.await_output("a peer without this collector's key was refused")
    assert "malformed" not in collector.signal(signal.SIGTERM).finish().stderr


def test_a_socket_file_is_its_owners_alone(lockstep, tmp_path):
    lockstep("collect", "--listen", "ipc://socket").await_output("collecting on")
    assert stat.S_IMODE((tmp_path / "socket").stat().st_mode) & 0o077 == 0


def test_rubbish_from_a_keyed_peer_costs_a_job_nothing(lockstep, steps, address, peer, tmp_path):
    collector = lockstep("collect", "--listen", address, "--trace-dir", "t")
    collector.await_output("collecting on")
    socket, dice = peer(KEY), random.Random(6)
    socket.send(bytes(11 << 20))
    socket.send_multipart([b"two", b"parts"])
    for _ in range(500):
        socket.send(dice.randbytes(dice.randrange(1, 60)))
    collector.await_output("refused as malformed, too large or too many")
    lockstep("run", "--collector", address, "--", *steps, 2, 9).finish()
    wait_for(lambda: analyze(tmp_path / "t")["collectives"] == 54)


def test_a_full_collector_says_so_and_the_job_goes_on(lockstep, steps):
    run = lockstep("run", "--", *steps, 2, 9, "pause", LOCKSTEP_COLLECTOR_MB=1)
    run.await_output("has reached its limit of 1 MB")
    assert run.finish().stdout.endswith("sum 3\n")
