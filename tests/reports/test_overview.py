import json
import os
import pty

import pytest
from reports.command import lockstep


def test_a_healthy_trace_is_summed_by_group_site_and_latecomer(trace):
    assert lockstep("analyze", trace("none", ranks=8, steps=10)).stdout == (
        "  group    backend  members    calls     bytes\n"
        "  default  nccl     ranks 0-7    240  320.6 kB\n"
        "  1        nccl     ranks 0-3     80   81.9 kB\n"
        "  2        nccl     ranks 4-7     80   81.9 kB\n"
        "\n"
        "  site         operation   calls     bytes  source\n"
        "  train.py:20  all_reduce     80  320.0 kB  acme-source(20)\n"
        "  train.py:10  all_gather    160  163.8 kB  acme-source(10)\n"
        "  train.py:30  all_reduce    160     640 B  acme-source(30)\n"
        "\n"
        "  came last  host        kept the others waiting\n"
        "  rank 2     acme-host0                  20.0 ms\n"
        "\n"
        "lockstep: note: no end is recorded for ranks 0-7: the job was still running, or the "
        "recording stopped first\n"
        "lockstep: no fault in 400 calls by 8 ranks\n"
    )


def test_the_json_overview_counts_calls_that_the_engine_has_let_go_of(trace):
    report = json.loads(lockstep("analyze", "--format", "json", trace("none", 4, 3000)).stdout)
    assert [(site["line"], site["calls"], site["bytes"]) for site in report["sites"]] == [
        (20, 12_000, 48_000_000),
        (10, 24_000, 24_576_000),
        (30, 24_000, 96_000),
    ]
    assert sum(group["calls"] for group in report["groups"]) == report["collectives"]
    assert report["waited_for"] == [
        {
            "rank": 2,
            "world": 1,
            "host": "acme-host0",
            "job": "acme-job",
            "job_label": "acme-job",
            "attempt": 0,
            "seconds": 6.0,
        }
    ]


def test_hosts_and_jobs_are_named_only_where_there_are_several(trace, tmp_path):
    one_host = trace("skip", ranks=8, text="small", folder="both/a")
    two_hosts = trace("skip", ranks=16, text="large", folder="both/b")
    assert lockstep("analyze", one_host, status=1).stdout.splitlines()[1] == ""
    assert "\n  rank 13 is on large-host1\n" in lockstep("analyze", two_hosts, status=1).stdout
    both = lockstep("analyze", tmp_path / "both", status=1).stdout
    assert "\n  in job small-job\n" in both
    assert "\n  rank 13 is on large-host1, in job large-job\n" in both


@pytest.mark.parametrize("ending", ["none", "skip", "raise", "deadlock"])
def test_redaction_holds_in_every_format(trace, ending):
    folder = trace(ending, text="it's 'secret' <b>")
    (file,) = folder.iterdir()
    with file.rename(folder / "secret copy").open("ab") as damaged:
        damaged.write(b"damage" * 20)
    for command, form in [
        *(("analyze", form) for form in ["text", "json", "html", "perfetto"]),
        *(("show", form) for form in ["text", "jsonl"]),
    ]:
        status = int(command == "analyze" and ending != "none")
        plain, redacted = (
            lockstep(command, folder, "--format", form, *flags, status=status, text=False)
            for flags in ([], ["--redact"])
        )
        assert b"secret" in plain.stdout
        assert b"train.py" in redacted.stdout
        for secret in [b"secret", b"loss", b"step=", b"t find"]:
            assert secret not in redacted.stdout + redacted.stderr, (command, form)


def test_redacted_sentences_still_tell_the_story(trace):
    assert lockstep("analyze", "--redact", trace("raise"), status=1).stdout.startswith(
        "lockstep: error: rank 13 raised KeyError at train.py:25 (<counter 1>)\n"
        "  rank 13 is on <host 2>\n"
    )


def test_the_output_never_costs_a_trace_or_an_earlier_report(trace, tmp_path):
    folder = trace("none")
    (file,) = folder.iterdir()
    before = file.read_bytes()
    assert "is a trace" in lockstep("analyze", folder, "-o", file, status=2).stderr
    assert file.read_bytes() == before

    report = tmp_path / "report.pftrace"
    report.write_text("earlier")
    lockstep("analyze", tmp_path / "absent", "-o", report, status=2)
    assert report.read_text() == "earlier"
    assert "cannot write" in lockstep("show", folder, "-o", tmp_path / "no/such", status=2).stderr


def test_a_binary_format_is_kept_off_a_terminal(trace):
    ends = pty.openpty()
    done = lockstep("analyze", "--format", "perfetto", trace("none"), stdout=ends[1], status=2)
    for end in ends:
        os.close(end)
    assert "add -o report.pftrace" in done.stderr
