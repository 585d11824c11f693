import json
import shutil

import pytest

import jcxr
from jcxr.imaging.kinds import lesions_among
from tests.support import QUICK, box, picture, rows_of, save, summary_of

SHORT = [*QUICK[:-1], "--config.train.steps=2", "--config.train.validation_films=0"]


@pytest.fixture
def data(phantoms, tmp_path):
    """Phantoms with two structures, `cor` and `liver`."""
    shutil.copytree(phantoms / "images", tmp_path / "data/images")
    for old, new in (("heart", "cor"), ("right_lung", "liver")):
        shutil.copytree(phantoms / "masks" / old, tmp_path / "data/masks" / new)
    return tmp_path / "data"


def declare(data, kinds):
    (data / "jcxr.json").write_text(json.dumps({"kinds": kinds}))


def test_an_undeclared_kind_follows_from_the_name():
    organs = ["lungs", "left_clavicle", "lungs_with_heart", "ribs", "liver", "cardiac_silhouette"]
    lesions = ("lesion", "opacity", "lung_nodule", "rib_fracture", "left_cavity")
    assert lesions_among([*organs, *lesions], {}) == lesions
    assert lesions_among(["left_kidney", "liver"], {"kidneys": "organ", "liver": "lesion"}) == (
        "liver",
    )


def test_check_says_what_each_structure_is_taken_for(data, jcxr_cli):
    assert (
        "Organs: liver. Lesions: cor. The kind of cor is not declared"
        in jcxr_cli("check", data).out
    )
    declare(data, {"Cor": "Organ"})
    assert "Organs: cor, liver.\n" in jcxr_cli("check", data).out


@pytest.mark.parametrize(
    ("kinds", "cause"),
    [
        ({"cor": "orgna"}, "Write organ or lesion"),
        ({"corr": "organ"}, "declares corr, which has no masks"),
        ({"heart": "lesion"}, "calls heart a lesion"),
        (["cor"], "is not understood"),
    ],
)
def test_a_wrong_declaration_is_named(kinds, cause, data, jcxr_cli):
    declare(data, kinds)
    result = jcxr_cli("check", data)
    assert (bool(result.status), "jcxr.json" in result.err, cause in result.err) == (True,) * 3


def test_the_config_outranks_the_data_and_the_model_file_keeps_the_kinds(data, tmp_path, jcxr_cli):
    declare(data, {"cor": "organ", "liver": "organ"})
    call = "train", *SHORT, "--data", data, "--workdir", (run := tmp_path / "run")
    assert "Organs: cor. Lesions: liver." in jcxr_cli(*call, "--config.kinds=liver=lesion").err
    assert list(summary_of(run)["lesions"]) == ["liver"]
    jcxr_cli("export", run, file := tmp_path / "model.safetensors")
    assert jcxr.load(file).lesions == ("liver",)
    jcxr_cli(
        "predict", data / "images/synthetic_0000.png", "--model", file, "--out", tmp_path / "o"
    )
    assert [key for key in rows_of(tmp_path / "o/results.csv")[0] if "found" in key] == [
        "liver_found"
    ]
    declare(data, {"cor": "lesion"})
    assert "the kind of cor changed" in jcxr_cli(*call, "--config.kinds=liver=lesion").err


@pytest.mark.parametrize(("kind", "masks"), [("organ", ["a.png"]), ("lesion", ["a.png", "b.png"])])
def test_on_import_an_undrawn_organ_is_unlabelled(kind, masks, tmp_path, jcxr_cli):
    for name, mask in (("a", box(4, 9, 4, 9)), ("b", box(0, 0, 0, 0))):
        save(tmp_path / f"source/images/{name}.png", picture(0))
        save(tmp_path / f"source/labels/{name}.png", mask.astype("uint8"))
    new = tmp_path / "new"
    jcxr_cli(
        "import", "labelmap", tmp_path / "source", new, "--labels=1=cor", f"--kinds=cor={kind}"
    )
    assert sorted(path.name for path in new.glob("masks/cor/*")) == masks
    assert json.loads((new / "jcxr.json").read_text())["kinds"] == {"cor": kind}
