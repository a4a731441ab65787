"""Copies that were compiled on this host, and use its libraries."""

import shutil
import sys

from shim.harness import BUILD, REPO, SHIM, output_of


def test_the_checkout_is_out_of_reach(host):
    for path in (REPO / "CMakeLists.txt", SHIM):
        assert path.exists()
        host.run("test", "-e", path, status=1)


def test_cmake_install(host):
    output_of("cmake", "--install", BUILD, "--prefix", host.home / "first")
    host.assert_finds_the_lost_key((host.home / "first").rename(host.home / "moved"))


def test_cpack(host):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", host.home)
    (tarball,) = host.home.glob("*.tar.gz")
    shutil.unpack_archive(tarball, host.home / "opt")
    (prefix,) = (host.home / "opt").iterdir()
    host.assert_finds_the_lost_key(prefix)


def test_pip_install_of_the_last_commit(host):
    prefix = host.home / "venv"
    output_of(sys.executable, "-m", "venv", prefix)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "nvidia/nccl/include").mkdir(parents=True)
    (packages / "nvidia/nccl/include/nccl.h").write_text("#error the job's own, older NCCL\n")
    commit = output_of("git", "-C", REPO, "rev-parse", "HEAD")
    output_of(prefix / "bin/pip", "install", f"git+{REPO.as_uri()}@{commit}")
    host.assert_finds_the_lost_key(prefix)
