"""The wheel and the tarball of scripts/package, on a host with glibc 2.28."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
from e2e.product import LOCKSTEP
from shim.harness import REPO, SHIM, output_of
from shim.test_portability import newest_version_needed

OLDEST_GLIBC = (2, 28)
# Draws the console on a terminal, and quits once the finding is there.
WATCH = """
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], "watch", "trace"])
screen = b""
while b"roi_acc" not in screen:
    screen += os.read(terminal, 4096)
os.write(terminal, b"q")
sys.stdout.write(ascii(screen))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


def built(pattern):
    found = list((REPO / "dist").glob(pattern))
    assert len(found) == 1, f"dist should hold one {pattern}; run scripts/package"
    return found[0]


def unpack_tarball(folder):
    shutil.unpack_archive(built("*x86_64.tar.gz"), folder)
    (prefix,) = folder.iterdir()
    return prefix


@pytest.fixture
def wheel(tmp_path):
    return Path(shutil.copy(built("*x86_64.whl"), tmp_path))


@pytest.fixture
def contents(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "contents")
    (data,) = (tmp_path / "contents").glob("*.data/data")
    return data


def test_the_old_host_has_the_oldest_glibc(old_host):
    version = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert old_host.run(old_host.python, "-c", version).stdout == "glibc 2.28\n"
    unbundled = shutil.copy(LOCKSTEP, old_host.home)
    assert "error while loading shared libraries" in old_host.run(unbundled, status=127).stderr


def test_the_wheel_in_a_virtual_environment(old_host, wheel):
    prefix = old_host.home / "venv"
    old_host.run(old_host.python, "-m", "venv", prefix)
    pip = prefix / "bin/pip"
    old_host.run(pip, "install", "--no-index", wheel)
    old_host.assert_finds_the_lost_key(prefix)
    version = old_host.run(prefix / "bin/lockstep", "--version").stdout
    assert version == f"lockstep {wheel.name.split('-')[1]}\n"
    assert (prefix / "share/man/man1/lockstep.1").read_text().startswith(".TH LOCKSTEP")

    old_host.run(pip, "uninstall", "--yes", "nccl-lockstep")
    assert [path for path in prefix.rglob("*lockstep*") if path.is_file()] == []


def test_the_wheel_in_a_home(old_host, wheel):
    old_host.run(old_host.python, "-m", "pip", "install", "--user", "--no-index", wheel)
    old_host.assert_finds_the_lost_key(old_host.home / ".local")


def test_the_tarball_and_its_console(old_host):
    prefix = unpack_tarball(old_host.home / "my tools")
    old_host.assert_finds_the_lost_key(prefix)
    watch = [old_host.python, "-c", WATCH, prefix / "bin/lockstep"]
    screen = old_host.run(*watch, TERM="xterm", LINES="40", COLUMNS="120").stdout
    assert r"\x1b[?1049h" in screen


def test_a_jobs_libraries_do_not_displace_the_carried_ones(host):
    prefix = unpack_tarball(host.home / "opt")
    for library in (prefix / "lib/lockstep").iterdir():
        (host.home / library.name).write_text("not a library")
    run = host.run(prefix / "bin/lockstep", "--version", LD_LIBRARY_PATH=host.home)
    assert run.stdout.startswith("lockstep ")


def test_a_shim_compiled_here_works_on_the_oldest_glibc(old_host):
    prefix = unpack_tarball(old_host.home / "opt")
    shim = shutil.copy(SHIM, prefix / "lib")
    maps = "print(open('/proc/self/maps').read())"
    run = old_host.run(old_host.python, "-c", maps, LD_PRELOAD=shim, LD_BIND_NOW="1")
    assert "liblockstep.so" in run.stdout and run.stderr == ""
    old_host.assert_finds_the_lost_key(prefix)


def test_the_tag_is_what_the_files_need(wheel, contents):
    files = [*contents.glob("bin/*"), *contents.glob("lib/**/*.so*")]
    needed = max(newest_version_needed(file, "GLIBC") for file in files)
    assert needed <= OLDEST_GLIBC
    assert wheel.name.endswith(f"-py3-none-manylinux_2_{needed[1]}_x86_64.whl")


def test_the_shim_brings_no_library_into_a_job(contents):
    dynamic = output_of("readelf", "--dynamic", contents / "lib/liblockstep.so")
    assert "PATH)" not in dynamic
    needed = set(re.findall(r"\(NEEDED\).*\[(.*?)\.so", dynamic))
    assert needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "ld-linux-x86-64"}


def test_each_carried_library_has_its_licence(contents):
    packages = {"dw": "elfutils", "elf": "elfutils", "zmq": "zeromq", "bz2": "bzip2"}
    packages |= {"z": "zlib", "stdc++": "stdcxx", "gcc_s": "gcc"}
    packages |= dict.fromkeys(["ncursesw", "tinfow"], "ncurses")
    packages |= dict.fromkeys(["prometheus-cpp-core", "prometheus-cpp-pull"], "prometheus-cpp")
    licences = contents / "share/doc/lockstep/third-party"
    covered = {path.parent.name.removeprefix("lib") for path in licences.glob("*/*")}
    carried = {path.name[3:].split(".")[0] for path in (contents / "lib/lockstep").iterdir()}
    assert "zmq" in carried
    assert {packages.get(name, name) for name in carried} <= covered
    assert "Version 3, 29 June 2007" in (licences / "GPL-3.0").read_text()
