"""What is said of each thing that a log can show, however the log was kept."""

import random

import pytest
from e2e.product import analyze
from logs.printing import GLOO_TIMEOUT, RELEASES, Torch, bare_timeout
from logs.stories import EIGHT, NEW, SILENT, STORIES, behind, but


def save(path, lines):
    path.write_bytes("".join(line + "\n" for line in lines).encode())
    return path


def gist(path):
    findings = analyze(path)["findings"]
    return [(f["severity"], f["kind"], f["culprits"], f["waiting"]) for f in findings]


@pytest.mark.parametrize("name", STORIES)
def test_story(tmp_path, name):
    story = STORIES[name]
    findings = analyze(save(tmp_path / "job.log", story.lines))["findings"]
    assert [finding["severity"] for finding in findings[:1]] == [story.severity][
        : bool(story.severity)
    ]
    for finding in findings[:1]:
        assert finding["culprits"] == story.culprits, finding["summary"]
        assert story.mentions in finding["summary"]
        assert finding["log_lines"]
    assert all(finding["severity"] != "error" for finding in findings[1:])


def wrapped(width, pad=0):
    def wrap(lines):
        rows = [line[at : at + width] for line in lines for at in range(0, len(line) or 1, width)]
        return [row.ljust(width + pad) if pad else row for row in rows]

    return wrap


def glued(lines):
    """Each line of c10's logger or of the launcher follows the one before at once."""
    text = "\n".join(lines)
    for head in ("[rank", "[E ", "W0301", "E0301", "WARNING:"):
        text = text.replace(f".\n{head}", f".{head}").replace(f"SIGTERM\n{head}", f"SIGTERM{head}")
    return text.split("\n")


BAR = "\r 12%|█▏        | 3/25 [00:02<00:09,  1.50it/s]"
DECORATIONS = {
    "crlf": lambda lines: [line + "\r" for line in lines],
    "colours": lambda lines: [f"\x1b[1;31m{line}\x1b[0m" for line in lines],
    "bars": lambda lines: [BAR * 2 + line if line.startswith("[rank") else line for line in lines],
    "kubernetes": lambda lines: [
        f"2025-03-01T09:00:00.{index + 1}Z {line}" for index, line in enumerate(lines)
    ],
    "accelerate": lambda lines: behind("stderr: ", lines),
    "chatter": lambda lines: [each for line in lines for each in (line, "step 7 loss: 2.5")],
    "glued": glued,
    "wrapped at 80": wrapped(80),
    "wrapped at 97": wrapped(97),
    "wrapped and padded": wrapped(131, 2),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    log = tmp_path_factory.mktemp("clean") / "job.log"
    return {name: gist(save(log, story.lines)) for name, story in STORIES.items()}


@pytest.mark.parametrize("decoration", DECORATIONS)
def test_decoration_changes_nothing(tmp_path, clean, decoration):
    changed = {}
    for name, story in STORIES.items():
        if "json" in name:
            continue
        decorated = gist(save(tmp_path / "job.log", DECORATIONS[decoration](story.lines)))
        if decorated != clean[name]:
            changed[name] = decorated, clean[name]
    assert not changed, "\n".join(map(str, changed.items()))


def test_cited_lines_are_the_logs_own(tmp_path):
    lines = ["starting", BAR, *SILENT]
    (finding,) = analyze(save(tmp_path / "job.log", lines))["findings"]
    for cited in finding["log_lines"]:
        assert (cited["file"], cited["text"]) == (
            str(tmp_path / "job.log"),
            lines[cited["line"] - 1],
        )
    assert "Watchdog caught" in finding["log_lines"][0]["text"]


def test_lines_that_end_in_a_carriage_return_alone_keep_their_numbers(tmp_path):
    log = save(tmp_path / "job.log", ["starting", "", *SILENT])
    expected = analyze(log)
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r"))
    assert analyze(log) == expected


def test_dumps_that_pytorch_left_are_pointed_to(tmp_path):
    (finding,) = analyze(save(tmp_path / "job.log", map(bare_timeout, range(2))))["findings"]
    assert "~/.cache/torch/comm_lib_trace_rank_N" in " ".join(finding["details"])


def test_the_stack_of_the_failed_collective_gives_the_line(tmp_path):
    stack = [
        f"{NEW.head(0)} Stack trace of the failed collective: ",
        "#0 all_reduce from /env/site-packages/torch/distributed/distributed_c10d.py:9",
        "#1 step from /srv/fit.py:77",
    ]
    (finding,) = analyze(save(tmp_path / "job.log", NEW.timeout(0)[:2] + stack))["findings"]
    assert [(site["file"], site["line"]) for site in finding["sites"]] == [("/srv/fit.py", 77)]


def test_each_hosts_file_is_part_of_one_job_and_other_jobs_are_not(tmp_path):
    save(tmp_path / "a.log", NEW.timeouts(range(4)) + NEW.torchrun(range(4), 1))
    save(tmp_path / "b.log", NEW.timeouts([4, 5, 7]) + NEW.torchrun(range(4, 8), 4, host=1))
    save(tmp_path / "b copy.log", (tmp_path / "b.log").read_text().splitlines())
    assert [each[2] for each in gist(tmp_path)] == [[6]]
    save(tmp_path / "other.log", Torch(time="23:30:00").torchrun(EIGHT, 2, -11))
    assert [each[2] for each in gist(tmp_path)] == [[2], [6]]


@pytest.mark.parametrize("seed", range(4))
def test_no_part_of_a_log_names_a_wrong_rank(tmp_path, seed):
    """Reporters paste the start or the end of a log, and launchers cut ranks short."""
    draw = random.Random(seed)
    named = 0
    for _ in range(25):
        torch, ranks = Torch(draw.choice(RELEASES)), range(draw.choice([3, 4, 8, 16]))
        culprit = draw.choice(ranks)
        waiting = draw.sample(but(ranks, culprit), len(ranks) - 1)
        said = {
            rank: torch.traceback(rank, GLOO_TIMEOUT, call="barrier")
            if seed == 0
            else torch.timeout(rank)
            for rank in waiting[: draw.choice([1, len(waiting), len(waiting)])]
        }
        lines = [line for part in said.values() for line in part]
        lines += torch.torchrun(ranks, waiting[0], 1 if seed == 0 else -6)
        cut = draw.randrange(len(lines))
        lines = [
            "Setting OMP_NUM_THREADS environment",
            *draw.choice([lines, lines[:cut], lines[cut:]]),
        ]
        blamed = {rank for each in gist(save(tmp_path / "job.log", lines)) for rank in each[2]}
        assert blamed <= {culprit}, "\n".join(lines)
        named += len(blamed)
    assert named > 0
