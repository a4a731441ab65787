"""The committed layouts against the interpreters at hand."""

import subprocess
import sys
from pathlib import Path

import pytest
from shim.harness import PATIENCE_S

GENERATOR = Path(__file__).parents[2] / "scripts/generate-python-layouts"


def test_the_layout_matches_the_interpreters_headers(python):
    include = python.run("-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    if not (Path(include.strip()) / "Python.h").exists():
        pytest.skip("this interpreter's headers are not installed")
    check = [sys.executable, GENERATOR, "--check", python.executable]
    assert subprocess.run(check, timeout=PATIENCE_S).returncode == 0
