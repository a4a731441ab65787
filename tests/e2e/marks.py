"""Marks that several test files use."""

import pytest
from shim.harness import build_setting

not_under_tsan = pytest.mark.skipif(
    build_setting("LOCKSTEP_SANITIZE") == "thread", reason="Python is not linked with TSan"
)
