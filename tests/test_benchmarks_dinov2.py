"""Runs DINOv2's benchmark at a toy size, with a stand-in for PyTorch. No speed is asserted."""

import ast
import io
import json
import sys
from pathlib import Path

import pytest

from benchmarks.dinov2 import __main__ as benchmark
from benchmarks.dinov2 import jax_side
from benchmarks.parts import jax_side as parts_side
from jcxr.models.network import Network

pytestmark = pytest.mark.usefixtures("on_cpu")

ROOT = Path(__file__).parents[1]
TOY = {"features": 8, "depth": 1, "heads": 1, "hidden": 8, "grid": 2}
# It takes the place of either side, and claims a time that depends on its setting.
STAND_IN = """
import json, os, sys, time

setting = os.environ.get("PEER_SETTING", "").replace("-", " ")
if "graphed" in setting:
    sys.exit(1)
if setting == "bfloat16 compiled":
    time.sleep(60)
seconds = {"float32": 4, "bfloat16": 30, "float32 compiled": 3}.get(setting, 2)
for _ in sys.stdin:
    print(json.dumps({"seconds": seconds, "parameters": 1}), flush=True)
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    path = tmp_path / "python"
    path.write_text(f"#!{sys.executable} -S\n{STAND_IN}")
    path.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(path))


def test_dinov2(stand_in, capsys):
    """Sets jcxr beside the fastest setting."""
    benchmark.main(["--settings", "float32", "bfloat16", "float32-compiled"])
    printed = capsys.readouterr().out
    assert printed.count("1.50 times as fast (1.50 to 1.50) as PyTorch, float32-compiled") == 3
    assert printed.count("30000.00 ms") == 3


def test_on_a_gpu_it_goes_on_without_those_that_fail_or_are_late(stand_in, capsys):
    with pytest.raises(SystemExit, match="left out"):
        benchmark.main(["--gpu", "--only=step", "--compile-seconds=3"])
    printed = capsys.readouterr().out
    assert printed.count("out of time") == printed.count("failed") == 1
    assert "15.00 times as fast (15.00 to 15.00) as PyTorch, bfloat16." in printed


def test_jcxrs_side(monkeypatch, capsys):
    """DINOv2-small would take long to compile, so a toy of its family takes the steps."""

    def toy(name, options, *rest):
        assert options == {"encoder": "dinov2", "decoder": "unet"}
        return Network(name, options | {"decoder": "fcn", "width": 1, "backbone": TOY}, *rest)

    monkeypatch.setattr(parts_side, "Network", toy)
    jobs = [benchmark.Job(kind, "dinov2 unet", 1, 32) for kind in ("step", "prediction")]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(json.dumps([2, *j]) for j in jobs)))
    jax_side.main("cpu", 1)
    replies = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [reply["seconds"] > 0 for reply in replies] == [True, True]
    with pytest.raises(SystemExit, match="no GPU"):
        jax_side.main("gpu", 1)


def test_pytorchs_side_needs_no_jcxr():
    source = ast.parse((ROOT / "benchmarks/dinov2/torch_side.py").read_text())
    modules = {node.module for node in ast.walk(source) if isinstance(node, ast.ImportFrom)}
    ours = {module for module in modules if module.startswith(("jcxr", "benchmarks"))}
    assert ours == {"benchmarks.parts.subjects", "benchmarks.torch_setting"}
