"""The benchmark of every public call still runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("cv2")
pytest.importorskip("skimage")
pytest.importorskip("sklearn")


def test_the_smoke_run(tmp_path):
    options = ["--smoke", "--only", "^draw|TIFF", "--parts", "warm", "growth", "--json", tmp_path / "sweep.json"]
    table = subprocess.check_output([sys.executable, "-m", "benchmarks.sweep", *options], cwd=Path(__file__).parents[1])
    results = json.loads((tmp_path / "sweep.json").read_text())
    assert len(results) == 5
    for result in results:
        assert f"| {result['job']} |".encode() in table
        assert all(row["peer"] for row in result["warm"])
        assert result["growth"]["pixels"][1] > 9 * result["growth"]["pixels"][0]
