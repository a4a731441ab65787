import subprocess

import pytest
from attach.jobs import kill_tree


@pytest.fixture
def spawn():
    """Starts a command, and kills it with all its descendants after the test."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([str(word) for word in command], **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            kill_tree(process.pid)
        process.communicate()
