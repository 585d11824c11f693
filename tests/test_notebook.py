import os
import sys
from pathlib import Path

import nbclient
import nbformat

NOTEBOOK = Path(__file__).parents[1] / "examples/quickstart.ipynb"


def test_the_notebook_runs_in_a_kernel_that_has_used_jax(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    first = "import os, jax; jax.numpy.ones(3).sum(); process = os.getpid()"
    last = """
assert os.getpid() == process
assert scores.summary["structures"]["lungs"]["dice"]["mean"] > 0.9
assert dice.shape == (len(films),) and dice.mean() > 0.9
"""
    cell = nbformat.v4.new_code_cell
    notebook.cells = [cell(first), *notebook.cells, cell(last)]
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert any("image/png" in each for each in shown)
