import shutil

from tests.support import rows_of, summary_of


def test_evaluate_and_predict_then_score_agree_with_the_runs_own_scores(
    run, phantoms, tmp_path, jcxr_cli
):
    assert (
        jcxr_cli("evaluate", "--data", phantoms, "--model", run, "--out", tmp_path / "e").status
        == 0
    )
    assert (
        jcxr_cli("predict", phantoms / "images", "--model", run, "--out", tmp_path / "p").status
        == 0
    )
    assert (
        jcxr_cli("score", tmp_path / "p", phantoms, "--split=test", "--out", tmp_path / "s").status
        == 0
    )
    for name, count in (("scores.csv", 16), ("ctr.csv", 4)):
        own, evaluated, scored = (rows_of(f / name) for f in (run, tmp_path / "e", tmp_path / "s"))
        assert own == evaluated
        if name == "ctr.csv":  # Masks on their own do not say whether their film was flagged.
            own = [row | {"withheld": ""} for row in own]
        assert own == scored
        assert len(own) == count


def test_an_unreadable_film_fails_and_the_rest_are_scored(run, phantoms, tmp_path, jcxr_cli):
    data = shutil.copytree(phantoms, tmp_path / "data")
    (data / "images/synthetic_0001.png").write_bytes(b"")
    result = jcxr_cli("evaluate", "--data", data, "--model", run, "--out", tmp_path / "out")
    assert result.status == 1
    assert "synthetic_0001.png is empty" in result.err
    assert summary_of(tmp_path / "out")["cases"] == 3


def test_a_runs_report_is_not_overwritten(own_run, phantoms, jcxr_cli):
    result = jcxr_cli("evaluate", "--data", phantoms, "--model", own_run, "--out", own_run)
    assert (result.status, "overwrite" in result.err) == (2, True)
