"""A trace of more blocks than are read ahead at once."""

import subprocess

from e2e.product import analyze
from shim.harness import BUILD

RANKS = 26
CALLS = 3000


def test_every_block_is_played_once_and_damage_stays_with_its_rank(tmp_path):
    subprocess.run(
        [BUILD / "tests/bin/load", "write", tmp_path, str(RANKS), str(CALLS)], check=True
    )
    whole = analyze(tmp_path)
    assert whole["collectives"] == RANKS * CALLS
    assert [finding["culprits"] for finding in whole["findings"]] == [[RANKS - 1]]

    (victim,) = tmp_path.glob("3[-.]*")
    content = bytearray(victim.read_bytes())
    content[len(content) * 2 // 3] ^= 0xFF
    victim.write_bytes(content)
    damaged = analyze(tmp_path)
    assert RANKS * CALLS - 30 <= damaged["collectives"] < RANKS * CALLS
    assert [finding["culprits"] for finding in damaged["findings"]] == [[RANKS - 1]]
    assert f"{victim.name} is damaged" in "".join(damaged["limitations"])
