"""Logs that are cut, spliced and garbled at random. scripts/fuzz does this for longer."""

import gzip
import json
import random
import re
from pathlib import Path

import pytest
from logs.stories import STORIES
from logs.test_files import run

SEEDS = Path(__file__).parent.parent / "fuzz/seeds/log"
LOGS = ["\n".join(story.lines).encode() for story in STORIES.values()]
LOGS += [path.read_bytes() for path in sorted(SEEDS.iterdir())]
NUMBERS = [b"0", b"1", b"-1", b"3000", b"4294967295", b"9223372036854775807", b"9" * 30]


def mutated(draw):
    lines = draw.choice(LOGS)[:6000].split(b"\n")
    lines += draw.choice(LOGS).split(b"\n")[: draw.randrange(12)]
    for _ in range(draw.randrange(1, 10)):
        index = draw.randrange(len(lines))
        line = lines[index]
        cut = draw.randrange(len(line) + 1)
        changes = [
            line[:cut],
            line[cut:],
            line[:cut] + draw.choice(lines)[draw.randrange(40) :],
            line[:cut] + draw.choice([b"\xff", b"\xe2\x82", b"\r", b"\x1b]0;", b"\0"]) + line[cut:],
            re.sub(rb"\d+", lambda old: draw.choice([old[0]] * 24 + NUMBERS), line),
            line + b"\n" + draw.choice(lines),
        ]
        lines[index] = draw.choice(changes)
    log = b"\n".join(lines)
    return gzip.compress(log)[: -draw.randrange(1, 30)] if draw.random() < 0.1 else log


@pytest.mark.parametrize("seed", range(3))
def test_any_damage_gives_a_sound_report(tmp_path, seed):
    draw = random.Random(seed)
    faults = 0
    for _ in range(15):
        for name in range(8):
            (tmp_path / f"{name}.log").write_bytes(mutated(draw))
        text, data = run(tmp_path), run(tmp_path, "--format", "json", "--redact")
        report = json.loads(data.stdout)
        assert text.returncode == data.returncode == (report["verdict"] == "fault")
        assert not re.search(r"[\0-\b\v-\x1f]", text.stdout.decode())
        faults += text.returncode
    assert faults > 0
