import subprocess
from pathlib import Path

import pytest
from e2e.product import LOCKSTEP, Command
from shim.harness import GPULESS, build_setting, rig_libraries

STEPS_SOURCE = Path(__file__).parent / "programs/steps.cc"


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
    program = tmp_path_factory.mktemp("programs") / "steps"
    command = ["c++", "-std=c++20", "-O1", "-g", STEPS_SOURCE, "-o", program]
    command += ["-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE"), f"-L{rig_libraries()}"]
    command += ["-l:libnccl.so.2", "-l:libcudart.so.13", f"-Wl,-rpath-link,{rig_libraries()}"]
    if sanitizers := build_setting("LOCKSTEP_SANITIZE"):
        command.append(f"-fsanitize={sanitizers}")
    subprocess.run(command, check=True)
    return program


@pytest.fixture
def steps(steps_program):
    """The command of a plain C++ NCCL job on the GPU stand-in."""
    return [GPULESS, steps_program]
