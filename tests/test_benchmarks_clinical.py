"""Runs the benchmark of sick and spoiled films on phantoms."""

import numpy as np
import pytest

from benchmarks.clinical import __main__ as clinical
from jcxr.data.phantoms.radiograph import make_phantom
from tests.support import save, save_masks

pytestmark = pytest.mark.usefixtures("on_cpu")


def test_clinical(tmp_path, capsys):
    phantom = make_phantom(0, size=256)
    for name in ("wingspan", "clinic", "nih", "hannover", "children", "not_frontal"):
        pixels = phantom.image[:60, :60].repeat(2, 0) if name == "not_frontal" else phantom.image
        save(tmp_path / name / "images/a.png", np.uint8(255 * pixels))
        (tmp_path / name / "cases.csv").write_text("id,split,view,age,sex\na,test,PA,17,F\n")
    save_masks(tmp_path / "wingspan", "a", phantom.masks)

    clinical.main([str(tmp_path)])
    out = capsys.readouterr().out
    rows = [line.strip("| ").split(" | ") for line in out.splitlines() if line.startswith("|")]
    rows = {name: cells for name, *cells in rows}
    assert rows["wingspan"][:2] == ["1", "1 (100%)"] and float(rows["wingspan"][2]) < 0.04
    assert rows["NIH, under 18"][:2] == rows["NIH, female"][:2] == ["1", "1 (100%)"]
    assert float(rows["dim, with a white label"][2]) < 0.01
    assert "not_frontal:\n  1 x ok" not in out
