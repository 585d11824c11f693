import json
import shutil

import numpy as np
import pytest

from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.model_files.reading import read_model
from tests.support import QUICK, rows_of, summary_of

SHORT = [*QUICK, "--config.train.steps=120", "--config.train.validation_films=0"]


def row(table, **cells):
    (found,) = (r for r in table if r.items() >= {"metric": "dice", **cells}.items())
    return found


def splits(run):
    lines = map(json.loads, (run / "data.jsonl").read_text().splitlines())
    return {line["id"]: line["split"] for line in lines}


def test_a_cross_validated_sweep_by_index_and_then_resumed(phantoms, tmp_path, jcxr_cli):
    call = "study", *SHORT, "--data", phantoms, "--out", tmp_path, "--folds=2", "--vary", "seed=0,1"
    assert "1 of 4 members" in jcxr_cli(*call, "--member=3").out
    listing = [line.split("  ") for line in jcxr_cli(*call, "--list").out.splitlines()]
    assert [line[1].strip() for line in listing] == ["to do", "to do", "to do", "done"]
    assert not (tmp_path / "table.csv").exists()
    result = jcxr_cli(*call)
    assert (result.status, result.err.count("Member")) == (0, 3)

    runs = sorted((tmp_path / "runs").iterdir())
    assert splits(runs[0]) == splits(runs[2]) != splits(runs[1])  # The seed moves no film.
    assert read_model(runs[2]).split_rule.seed == 0
    films = [r for r in rows_of(tmp_path / "scores.csv") if r["structure"] == "heart"]
    assert all(splits(runs[int(r["fold"]) - 1])[r["id"]] == "test" for r in films)
    a, b = np.reshape([float(r["dice"]) for r in films], (2, 20))
    second = row(rows_of(tmp_path / "table.csv"), arm="compact:quick seed=1", structure="heart")
    assert (second["n"], second["against"]) == ("20", "compact:quick seed=0")
    assert float(second["difference"]) == pytest.approx((b - a).mean(), abs=1e-5)
    folds = [summary_of(run)["structures"]["heart"]["dice"]["mean"] for run in runs[2:]]
    assert float(second["fold_std"]) == pytest.approx(np.std(folds, ddof=1), abs=1e-5)

    # The data's own test split holds films that a fold learned from.
    other = "--data", phantoms, "--model", runs[0], "--out"
    assert "are left out" in jcxr_cli("evaluate", *other, tmp_path / "a").out
    assert "are left out" in jcxr_cli("study", *other, tmp_path / "b").err
    for out in "ab":
        assert {splits(runs[0])[r["id"]] for r in rows_of(tmp_path / out / "scores.csv")} == {
            "test"
        }

    again = jcxr_cli(*call)
    assert (again.out, "Member" in again.err) == (result.out, False)
    changed = jcxr_cli(*call, "--config.optimiser.learning_rate=0.5", "--member=0")
    assert (changed.status, "1 of 4 members" in changed.out) == (0, True)
    assert {*(tmp_path / "runs").iterdir()} == {*runs, runs[0].with_name(f"{runs[0].name}-2")}
    assert not (tmp_path / "table.csv").exists()
    assert jcxr_cli(*call).out == result.out


def test_each_site_trains_alone_and_is_tested_on_both(phantoms, tmp_path, jcxr_cli):
    write_phantoms(tmp_path / "<b>$x$", 10, size=64, seed=7)
    data, out = ("--data", phantoms, tmp_path / "<b>$x$"), tmp_path / "out"
    assert jcxr_cli("study", *SHORT, *data, "--sites", "--out", out).status == 0
    sites = [{name.split("/")[0] for name in splits(run)} for run in (out / "runs").iterdir()]
    assert sorted(map(list, sites)) == [["<b>$x$"], ["phantoms"]]
    table, where = rows_of(out / "table.csv"), {"tested_on": "phantoms", "structure": "lungs"}
    home, away = (row(table, trained_on=site, **where) for site in ("phantoms", "<b>$x$"))
    assert (home["against"], away["against"]) == ("", "trained on phantoms")
    gap = float(away["mean"]) - float(home["mean"])
    assert float(away["difference"]) == pytest.approx(gap, abs=1e-5)
    assert "<b>" not in (out / "report.html").read_text()


def test_robustness_of_trained_models(run, phantoms, tmp_path, jcxr_cli):
    shutil.copy(run / "model.safetensors", copy := tmp_path / "copy.safetensors")
    call = "study", "--model", run, copy, "--data", phantoms, "--out", tmp_path / "out"
    result = jcxr_cli(*call, "--robustness", "rotate=90", "--metric", "jaccard")
    assert (result.status, "synthetic" in result.out, "Jaccard" in result.out) == (0, True, True)
    table = rows_of(tmp_path / "out" / "table.csv")
    still, turned = (
        row(table, arm=str(copy), structure="heart", disturbance=name)
        for name in ("none", "rotate=90")
    )
    expected = summary_of(run)["structures"]["heart"]["dice"]
    assert float(still["ci_low"]) == pytest.approx(expected["ci_low"], abs=1e-5)
    assert (float(turned["difference"]), float(turned["difference_p"])) == (0, 1)
    assert float(turned["change"]) == pytest.approx(
        float(turned["mean"]) - expected["mean"], abs=1e-5
    )
    assert (tmp_path / "out" / "plot.png").read_bytes().startswith(b"\x89PNG")
    for other in (["evaluate", "--data", phantoms], ["predict", phantoms / "images"]):
        assert jcxr_cli(*other, "--model", run, "--out", tmp_path / "out").status == 2


def test_a_corrected_mask_gives_new_scores_and_a_table_that_was_edited_stays(
    phantoms, tmp_path, jcxr_cli
):
    data, table = shutil.copytree(phantoms, tmp_path / "data"), tmp_path / "out/table.csv"
    call = "study", *SHORT, "--data", data, "--out", table.parent
    assert jcxr_cli(*call).status == 0
    before = table.read_text()
    name = next(row["id"] for row in rows_of(data / "cases.csv") if row["split"] == "test")
    shutil.copy(data / "masks/heart/synthetic_0000.png", data / f"masks/heart/{name}.png")
    assert (jcxr_cli(*call).status, len(list(tmp_path.glob("out/runs/*")))) == (0, 1)
    assert table.read_text() != before
    table.write_text("mine")
    assert (jcxr_cli(*call).status, table.read_text()) == (2, "mine")


def test_a_member_that_fails_leaves_the_rest(phantoms, tmp_path, jcxr_cli):
    sweep = "--vary=optimiser.learning_rate=1e30,0.02"
    result = jcxr_cli("study", *SHORT, sweep, "--data", phantoms, "--out", tmp_path)
    assert (
        result.status,
        "Member 0 (compact:quick optimiser.learning_rate=1e30)" in result.err,
    ) == (
        1,
        True,
    )
    arms = {r["arm"] for r in rows_of(tmp_path / "table.csv")}
    assert arms == {"compact:quick optimiser.learning_rate=0.02"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs a --config"),
        ("--model=default --folds=2", "takes --config"),
        ("--model=default --vary=seed=1,2", "is for training"),
        ("--config=compact --split=all", "trained on"),
        ("--config=compact --vary=seed", "lists no values"),
        ("--config=compact --vary=seed=1,1", "given twice"),
        ("--config=compact --vary=seed=1,2 --config.seed=3", "given twice"),
        ("--config=compact --vary=model.widht=8,16", "Did you mean model.width"),
        ("--config=compact --vary=model.width=8,wide", "whole number"),
        ("--config=compact --sites", "needs two"),
        ("--config=compact --sites=hospital", "no column hospital"),
        ("--config=compact --member=1", "from 0 to 0"),
        ("--config=compact --structures=hart", "Did you mean heart"),
        ("--model=default --robustness=shift=10", "shift=10/128"),
        ("--model=default --robustness=rotation=10", "Did you mean rotate"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(flags, message, phantoms, tmp_path, jcxr_cli):
    result = jcxr_cli("study", *flags.split(), "--data", phantoms, "--out", tmp_path / "out")
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert message in result.err


def test_a_folder_of_other_work_is_refused(run, phantoms, jcxr_cli):
    assert (
        "not a study's" in jcxr_cli("study", "--model", run, "--data", phantoms, "--out", run).err
    )
