"""People call a job by its script and its scheduler's id. Programs keep the `job` field."""

from e2e.product import ABORTED, analyze


def test_a_job_goes_by_its_script_and_its_schedulers_id(lockstep, steps, tmp_path):
    def run(folder, port, **variables):
        words = ["run", "--trace-dir", folder, "--on-fault", "abort", "--", *steps, 2, 9, "skip"]
        meeting = {"MASTER_ADDR": "node0", "MASTER_PORT": port, "SLURM_JOB_ID": 987654321}
        lockstep(*words, **meeting, **variables).finish(ABORTED)

    run("a", 1)
    (finding,) = analyze(tmp_path / "a")["findings"]
    assert (finding["job"], finding["job_label"]) == ("node0:1", "steps (Slurm 987654321)")
    for command in ["analyze", "--format=text"], ["analyze", "--format=html"], ["watch"]:
        assert "job steps (Slurm 987654321)" in (
            lockstep(*command, "a").finish(None).stdout.replace('"job":"', "job ")
        )

    run("b", 2)
    run("c", 3, LOCKSTEP_JOB="nightly")
    text = lockstep("analyze", "a", "b", "c").finish(1).stdout
    for label in "steps (Slurm 987654321)", "steps (Slurm 987654321, node0:2)", "nightly":
        assert f"in job {label}\n" in text
    for paths in ["a"], ["a", "b"]:
        for form in "text", "json", "html", "junit":
            redacted = lockstep("analyze", "--redact", "--format", form, *paths).finish(1).stdout
            assert "987654321" not in redacted and "node0" not in redacted
