import subprocess
import sys

import pytest
from install import hosts


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """The sandbox, and what the old host is made of. Its Python can import our PyTorch."""
    prefix = tmp_path_factory.mktemp("conda") / "tools"
    python = f"python={sys.version_info.major}.{sys.version_info.minor}"
    command = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "-c", "conda-forge"]
    subprocess.run(
        [*command, "bubblewrap", "sysroot_linux-64=2.28", "libstdcxx", python], check=True
    )
    return prefix


@pytest.fixture
def host(tools, tmp_path):
    return hosts.this_host(tools, tmp_path)


@pytest.fixture
def old_host(tools, tmp_path):
    return hosts.old_host(tools, tmp_path)
