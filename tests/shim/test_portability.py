"""A preload that needs more than the host has stops every program that inherits it."""

import re

import pytest
from shim.harness import SHIM, build_setting, output_of


def newest_version_needed(file, family):
    needs = output_of("readelf", "--version-info", file).partition("Version needs section")[2]
    versions = re.findall(rf"Name: {family}_([\d.]+)", needs)
    return max((tuple(map(int, version.split("."))) for version in versions), default=())


@pytest.mark.parametrize(("family", "in_rhel_8"), [("GLIBC", (2, 28)), ("GCC", (7, 0, 0))])
def test_the_shim_needs_nothing_newer_than_rhel_8(family, in_rhel_8):
    if build_setting("LOCKSTEP_SANITIZE"):
        pytest.skip("a sanitized shim is linked against this host's glibc")
    assert () < newest_version_needed(SHIM, family) <= in_rhel_8
