"""Tests a run with film checks and CTR intervals, and one whose bundled model has been replaced."""

import dataclasses
import json

import pytest

import jcxr
from jcxr.data import film_checks
from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.model_files.reading import read_network
from jcxr.model_files.writing import to_bytes
from jcxr.workflows.train.setup import set_up
from jcxr.workflows.train.upgrades import with_bundled_model_as_begun
from tests.support import QUICK, rows_of, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")


def test_a_run_learns_checks_and_fits_intervals_that_fine_tuning_keeps(tmp_path, jcxr_cli):
    data, run, tuned = tmp_path / "data", tmp_path / "run", tmp_path / "tuned"
    write_phantoms(data, 36, size=128)
    splits = ["train"] * 10 + ["val"] * 24 + ["test"] * 2
    rows = [f"synthetic_{n:04},{split}" for n, split in enumerate(splits)]
    (data / "cases.csv").write_text("\n".join(["id,split", *rows]))
    flags = [*QUICK, "--config.checks=true", "--config.predict.ctr_interval=true", "--data", data]
    flags += ["--config.augment.disease=0.1", "--config.augment.markers=0.1"]

    result = jcxr_cli("train", *flags, "--config.model_labelled=heart", "--workdir", run)
    assert (result.status, "intervals are fitted" in result.err) == (0, True)
    model = jcxr.load(run)
    assert model.stored.heads == film_checks.CHECKS
    assert (model.labels, model.model_labelled) == ({}, ("heart",))

    words = "--model", run, "--data", data, "--split=val", "--out", tmp_path / "val"
    assert jcxr_cli("evaluate", *words).status == 0
    rows = [row for row in rows_of(tmp_path / "val/ctr.csv") if row["uncertainty"]]
    missed = [float(row["absolute_error"]) > float(row["uncertainty"]) + 1e-5 for row in rows]
    assert len(rows) >= 20 and sum(missed) == 1
    given = sum(row["withheld"] == "no" for row in rows)
    assert (summary_of(tmp_path / "val")["ctr"]["reported"] or {"n": 0})["n"] == given

    (data / "cases.csv").unlink()
    result = jcxr_cli("train", *flags, "--init", run, "--config.train.steps=2", "--workdir", tuned)
    assert "keeps the scale" in result.err
    assert read_network(tuned).interval_scale == model.stored.interval_scale > 0
    assert read_network(tuned).model_labelled == ()  # Its own data has hearts.


def test_a_run_goes_on_with_the_bundled_model_that_it_began_with(own_run):
    earlier = read_network(own_run)
    (own_run / "model.safetensors").write_bytes(
        to_bytes(dataclasses.replace(earlier, lung_model=earlier))
    )
    record = json.loads((own_run / "run.json").read_text())
    record["settings"] |= {"--init": "earlier", "lung model": "earlier"}
    (own_run / "run.json").write_text(json.dumps(record))

    setup = set_up("default", {"data.steps": "R"}, (), "default")
    setup = with_bundled_model_as_begun(setup, own_run)
    assert setup.settings["--init"] == setup.settings["lung model"] == "earlier"
    assert to_bytes(setup.lung_model) == to_bytes(earlier)
