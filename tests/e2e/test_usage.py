"""The version, the man page and the completion, in the real man, bash and zsh."""

import contextlib
import os
import pty
import re
import select
import subprocess

import pytest
from e2e.product import LOCKSTEP
from shim.harness import BUILD, PATIENCE_S, build_setting, output_of

SHARE = BUILD / "share"
SHELLS = {
    "bash": (["bash", "--norc"], "source <(lockstep completion bash)"),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -uD; source <(lockstep completion zsh)"),
    "zsh-fpath": (
        ["zsh", "-f"],
        f"fpath+={SHARE}/zsh/site-functions; autoload compinit; compinit -uD",
    ),
}


def flags_in_help():
    listing = output_of(LOCKSTEP, "--help").partition("Subcommands:")[2]
    commands = re.findall(r"^  (\w+)", listing, re.M)
    assert "analyze" in commands
    helps = {command: output_of(LOCKSTEP, command, "--help") for command in commands}
    return {name: re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.M) for name, text in helps.items()}


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, tmp_path_factory):
    """Types a line into a shell, presses Tab, and returns the words that lockstep would get."""
    folder = tmp_path_factory.mktemp("shell")
    (folder / "my traces").mkdir()
    (folder / "my.html").touch()
    command, set_up = SHELLS[request.param]
    keyboard, terminal = pty.openpty()
    variables = {"PATH": f"{LOCKSTEP.parent}:{os.environ['PATH']}", "HOME": folder, "TERM": "dumb"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    shell = subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=variables, **streams)

    def enter(keys):
        os.write(keyboard, keys.encode() + b"\n")
        screen = ""
        while not (found := re.search(r"<<(.*)>>.*ready> ", screen, re.S)):
            assert select.select([keyboard], [], [], PATIENCE_S)[0], screen
            screen += os.read(keyboard, 4096).decode()
        return found[1]

    echo = r"""lockstep() { local IFS=,; printf '\74\74%s\76\76' "$*"; }"""
    enter(f"{set_up}; {echo}; PS1=ready'> '; lockstep")
    yield lambda line: enter(f"lockstep {line}\t").split(",")
    with contextlib.closing(open(keyboard)), contextlib.closing(open(terminal)):
        shell.kill()
        shell.wait()


@pytest.mark.parametrize(
    ("typed", "last_word"),
    [
        ("ana", "analyze"),
        ("--vers", "--version"),
        ("run --on-fault a", "abort"),
        ("analyze --format p", "perfetto"),
        ("analyze --format=p", "--format=perfetto"),
        ("analyze -o my.", "my.html"),
        ("analyze --strict my.", "my.html"),
        ("run --trace-dir my", "my traces"),
        ("run --stall-after my.", "my."),
        ("run --insecure -- lockstep-sen", "lockstep-sender"),
        ("run -- cat my.", "my.html"),
        ("run -- absent --on-f", "--on-f"),
        ("completion z", "zsh"),
    ],
)
def test_tab_completes(complete, typed, last_word):
    assert complete(typed)[-1].rstrip("/") == last_word


def test_tab_completes_every_flag(complete):
    for command, flags in flags_in_help().items():
        for flag in flags:
            assert complete(f"{command} {flag[:-1]}")[-1].rstrip("=") == flag


def test_the_bash_script_passes_shellcheck():
    script = SHARE / "bash-completion/completions/lockstep"
    assert output_of("shellcheck", "--shell=bash", script) == ""


def test_the_man_page_has_every_flag():
    command = ["man", "--warnings=w", "--manpath", SHARE / "man", "lockstep"]
    page = subprocess.run(command, capture_output=True, text=True, env={"MANWIDTH": "100"})
    assert (page.returncode, page.stderr) == (0, "")
    sections = dict(re.findall(r"^   lockstep (\w+)\n(.*?)(?=^ {0,3}\w)", page.stdout, re.M | re.S))
    for command, flags in flags_in_help().items():
        assert re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", sections[command], re.M) == flags
    assert "lockstep run -- torchrun --nproc-per-node 8 train.py" in page.stdout


def test_the_version_is_the_projects():
    assert output_of(LOCKSTEP, "--version") == f"lockstep {build_setting('CMAKE_PROJECT_VERSION')}"


def test_an_unknown_shell_is_told_the_known_ones(lockstep):
    assert "fish not in {bash,zsh}" in lockstep("completion", "fish").finish(2).stderr
