import subprocess

import pytest
from shim.harness import BUILD, PATIENCE_S


@pytest.fixture
def trace(tmp_path):
    """Writes the job that write_job.cc describes, and returns its folder."""

    def write(ending, ranks=16, steps=12, text="acme", folder="trace"):
        (tmp_path / folder).mkdir(parents=True)
        words = [BUILD / "tests/bin/write_job", tmp_path / folder, str(ranks), str(steps), ending]
        subprocess.run([*words, text], check=True, timeout=PATIENCE_S)
        return tmp_path / folder

    return write
