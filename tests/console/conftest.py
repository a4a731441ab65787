import pytest
from console.tmux import Tmux
from e2e.conftest import lockstep, start, steps, steps_program  # noqa: F401
from e2e.product import free_port
from shim.harness import SHIM


@pytest.fixture
def tmux(tmp_path):
    server = Tmux(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def address():
    return f"tcp://127.0.0.1:{free_port()}"


@pytest.fixture
def collect(request, address):
    def start_collector(*options, **variables):
        command = request.getfixturevalue("lockstep")
        collector = command("collect", "--listen", address, *options, **variables)
        return collector.await_output("collecting on")

    return start_collector


@pytest.fixture
def job(request, address):
    """Starts a C++ job of three ranks that reports to `address`."""

    def start_job(name, *fault, count=9):
        command = [*request.getfixturevalue("steps"), 3, count, *fault]
        return request.getfixturevalue("start")(
            *command, LD_PRELOAD=SHIM, LOCKSTEP_COLLECTOR=address, LOCKSTEP_JOB=name
        )

    return start_job
