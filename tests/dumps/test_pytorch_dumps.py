"""Dumps that PyTorch itself writes."""

import os
import subprocess
from pathlib import Path

from e2e.product import PATIENCE_S, PYTHON, analyze, line_of

JOB = Path(__file__).parent / "programs/recorded_job.py"


def test_dumps_of_a_real_job(tmp_path):
    variables = {"TORCH_FR_BUFFER_SIZE": "16", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [PYTHON, JOB, tmp_path], env=os.environ | variables, check=True, timeout=PATIENCE_S
    )
    for form in ("pickle", "json"):
        for step in range(3):
            report = analyze(tmp_path / f"step {step}" / form)
            assert (report["verdict"], report["ranks"]) == ("ok", 3), report
            assert report["collectives"] >= 24
        (finding,) = analyze(tmp_path / "hung" / form)["findings"]
        assert (finding["severity"], finding["culprits"]) == ("error", [1])
        lines = [site["line"] for site in finding["sites"]]
        assert line_of(JOB, "the odd call") in lines if form == "pickle" else lines == []
