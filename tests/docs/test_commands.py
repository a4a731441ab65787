"""Runs the commands that the manual and --help show.

A command that reads files runs as written, on the recordings. `lockstep run` runs with `true` as
its job. A command that would wait, listen or connect is only parsed, by lockstep's own parser.
"""

import functools
import os
import re
import shlex
import shutil

import pytest
from docs.pages import PAGES, shell, unpack_recordings
from e2e.product import LOCKSTEP
from shim.harness import REPO, output_of

VERBS = re.findall(r"^  (\w+)", output_of(LOCKSTEP, "--help").partition("Subcommands:")[2], re.M)
ONLY_PARSED = {"attach", "collect", "doctor", "--collector", "--metrics"}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# Upper-case words and brackets stand for the reader's own values.
PLACEHOLDER = re.compile(r"(?<![$\w])[A-Z]+\b|\[|\.\.\.|…|\\\|")
LAST_FLAG = "--end-of-the-command"


@functools.cache
def help_of(verb):
    return output_of(LOCKSTEP, *[verb] * bool(verb), "--help")


def scripts_in(text):
    for language, block in FENCE.findall(text):
        if language == "sh":
            yield block
        elif language == "console":
            yield from re.findall(r"^\$ (.*)", block, re.M)


def spans_in(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]


def commands_in(script):
    """The words after each `lockstep`, as far as they are its own."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = [*lexer, ";"]
        for start, word in enumerate(words):
            is_command = word == "lockstep" and words[start - 1] != "generic"  # A secret's name.
            if is_command and words[start - 1] != "man" and words[start + 1] != ";":
                end = next(i for i in range(start, len(words)) if words[i][:1] in "|&;<>()")
                yield tuple(words[start + 1 : end])


def all_commands():
    texts = [page.read_text() for page in PAGES]
    scripts = [script for text in texts for script in scripts_in(text)]
    scripts += [
        line for verb in ["", *VERBS] for line in help_of(verb).splitlines() if is_example(line)
    ]
    found = {command for script in scripts for command in commands_in(script)}
    for span in (span for text in texts for span in spans_in(text) if "lockstep " in span):
        if not PLACEHOLDER.search(span) and "'" not in span:
            # A bare `lockstep run` is the name of a command, and no command.
            found |= {words for words in commands_in(span) if len(words) > 1 and words[0] in VERBS}
    return sorted(found)


def is_example(line):
    return re.match(r"  (lockstep|srun|export|source) ", line)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has a recording under each name that the manual uses."""
    folder = tmp_path_factory.mktemp("reader")
    unpack_recordings(folder)
    shutil.copy(folder / "slurm-4711.out", folder / "job.log")
    shutil.copytree(folder / "trace", folder / "lockstep-traces/20260105-093012-4711")
    (folder / ".cache/torch").mkdir(parents=True)
    for rank in range(3):
        shutil.copy(
            folder / f"dumps/dump_rank_{rank}", folder / f".cache/torch/comm_lib_trace_rank_{rank}"
        )
    return folder


def parse(words, folder):
    """--help checks the values, and stops. An unknown last flag shows any that comes before it."""
    done = shell(shlex.join(["lockstep", *words, "--help"]), folder)
    assert done.returncode == 0, done.stderr
    done = shell(shlex.join(["lockstep", *words, LAST_FLAG]), folder)
    assert f"unknown argument {LAST_FLAG}" in done.stderr, done.stderr


@pytest.mark.parametrize("words", all_commands(), ids=" ".join)
def test_the_command_works(words, folder, tmp_path):
    own = words[: words.index("--")] if "--" in words else words
    if ONLY_PARSED.intersection(own) or any("://" in word for word in own):
        parse(own, folder)
    elif own[0] == "run":
        done = shell(shlex.join(["lockstep", *own, "--", "true"]), tmp_path)
        assert done.returncode == 0, done.stderr
    else:
        quoted = (word if word.startswith("~/") else shlex.quote(word) for word in own)
        done = shell(f"lockstep {' '.join(quoted)} <job.log", folder)
        assert done.returncode in (0, 1) and done.stderr == "", done.stderr


@pytest.mark.parametrize("words", [["collect", "--listn", "x"], ["attach", "--watch", "soon"]])
def test_parsing_notices_a_wrong_flag_or_value(words, folder):
    with pytest.raises(AssertionError):
        parse(words, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_shell_is_valid_and_what_it_names_exists(page, tmp_path):
    text = page.read_text()
    for script in scripts_in(text):
        assert shell(f"bash -n -c {shlex.quote(script)}", tmp_path).stderr == "", script
    for code in [*scripts_in(text), *spans_in(text)]:
        for script in re.findall(r"(?<![\w/])scripts/[\w-]+", code):
            assert os.access(REPO / script, os.X_OK), script
        for verb, rest in re.findall(rf"\blockstep ({'|'.join(VERBS)})\b([^|\n']*)", code):
            for flag in re.findall(r"(?<!\S)--\w[\w-]*", rest.partition(" -- ")[0]):
                assert flag in help_of(verb), code


def test_every_command_and_flag_is_in_the_reference():
    reference = (REPO / "docs/commands.md").read_text()
    rows = re.findall(r"^\| (`-.*?) \| (.*?) \|", reference, re.M)
    for verb in VERBS:
        assert f"`lockstep {verb}" in reference
        names = " ".join(flags for flags, verbs in rows if verb in verbs.split(", "))
        in_help = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_of(verb), re.M)) - {"--help"}
        assert set(re.findall(r"--[\w-]+", names)) == in_help, verb
