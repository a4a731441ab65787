import pytest
from e2e.product import LOCKSTEP, STEPS_SOURCE, Command, compile_for_stand_in
from shim.harness import GPULESS


@pytest.fixture
def start(tmp_path):
    """Starts a command in the test's folder. What a failed test leaves running is killed."""
    commands = []

    def start_command(*words, **variables):
        commands.append(Command(words, tmp_path, f"command{len(commands)}", variables))
        return commands[-1]

    yield start_command
    for command in commands:
        command.kill()


@pytest.fixture
def lockstep(start):
    return lambda *words, **variables: start(LOCKSTEP, *words, **variables)


@pytest.fixture(scope="session")
def steps_program(tmp_path_factory):
    return compile_for_stand_in(STEPS_SOURCE, tmp_path_factory.mktemp("programs"))


@pytest.fixture
def steps(steps_program):
    """The command of a plain C++ NCCL job on the GPU stand-in."""
    return [GPULESS, steps_program]
