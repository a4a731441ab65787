"""Runs each test's program on every CPython from 3.9 to 3.14 that can be found."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import pytest
from shim.harness import BUILD, PATIENCE_S

HERE = Path(__file__).parent
MINORS = range(9, 15)


@cache
def interpreters():
    """One executable for each patch release."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [sys.executable, *os.environ.get("LOCKSTEP_TEST_PYTHONS", "").split(":")]
    for minor in MINORS:
        candidates += sorted(pyenv.glob(f"versions/3.{minor}.*[0-9]/bin/python"))
        on_path = shutil.which(f"python3.{minor}")
        if on_path and pyenv not in Path(on_path).parents:
            candidates.append(on_path)
    found = {}
    for executable in filter(None, candidates):
        ask = [executable, "-c", "import ctypes, sys; print(sys.version)"]
        version = subprocess.run(ask, capture_output=True, text=True, timeout=PATIENCE_S).stdout
        match = re.match(r"3\.(\d+)\.\d+(?= )", version)
        if match and int(match[1]) in MINORS and "free-threading" not in version:
            found.setdefault(match[0], str(executable))
    return found


@cache
def environment():
    library = BUILD / "tests/lib/libsites_probe.so"
    variables = {"PROBE_LIBRARY": str(library), "PYTHONPATH": str(HERE / "programs")}
    # A library built with a sanitizer needs its runtime loaded first, and C++'s right after.
    linked = subprocess.check_output(["ldd", library], text=True)
    if runtime := re.search(r"/\S*lib[at]san\S*", linked):
        variables["LD_PRELOAD"] = f"{runtime[0]}:libstdc++.so.6"
        variables["ASAN_OPTIONS"] = "detect_leaks=0"
    return {**os.environ, **variables}


class Python:
    def __init__(self, executable, folder):
        self.executable = executable
        self.folder = folder

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return path

    def run(self, *arguments, stdin="", **variables):
        return subprocess.run(
            [self.executable, *map(str, arguments)],
            cwd=self.folder,
            env={**environment(), "PWD": str(self.folder), **variables},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def check(self, source, **variables):
        """Runs a program that holds its own assertions."""
        result = self.run(self.write("job.py", source), **variables)
        assert (result.returncode, result.stderr) == (0, "")

    def write_torch(self, name, source):
        """Adds a module to a package that passes for torch, which few interpreters have."""
        self.write("torch/torch_version.py", "")
        self.write("torch/__init__.py", "")
        self.write(f"torch/{name}", source)


def pytest_generate_tests(metafunc):
    if "python" in metafunc.fixturenames:
        found = interpreters()
        metafunc.parametrize("python", found.values(), ids=found.keys(), indirect=True)


@pytest.fixture
def python(request, tmp_path):
    return Python(request.param, tmp_path)


@pytest.fixture
def current_python(tmp_path):
    return Python(sys.executable, tmp_path)
