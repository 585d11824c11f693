"""No test score includes a film or a patient that the model learned from."""

import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.cli import main
from jcxr.io.patient_names import name_digest
from jcxr.workflows.evaluate.film_records import read_records
from tests.support import QUICK, rows_of, summary_of

SHORT = [*QUICK, "--config.train.steps=2", "--config.train.validation_films=0"]


@pytest.fixture(scope="module")
def make(phantoms, tmp_path_factory):
    """Makes a data set of films `f<index>` from rows (phantom's index, PatientID, split)."""

    def dataset(rows, names=None):
        folder = tmp_path_factory.mktemp("set")
        (folder / "images").mkdir()
        for index, patient, _ in rows:
            source = f"synthetic_{index:04}.png"
            pixels = np.asarray(Image.open(phantoms / "images" / source), np.uint16)
            write_dicom(folder / f"images/f{index}.dcm", pixels, PatientID=patient)
            for masks in (phantoms / "masks").iterdir():
                (folder / "masks" / masks.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(masks / source, folder / "masks" / masks.name / f"f{index}.png")
        lines = [f"f{i},{split},{(names or {}).get(i, '')}" for i, _, split in rows]
        (folder / "cases.csv").write_text("\n".join(["id,split,patient", *lines]))
        return folder

    return dataset


@pytest.fixture(scope="module")
def first(make, tmp_path_factory):
    """A run and its data. It learned from films 0 to 2, of which 1 has a name in the table."""
    rows = [(0, "ZQ7731", "train"), (1, "", "train"), (2, "C", "val"), (3, "D", "test")]
    data, run = make(rows, {1: "Quentin"}), tmp_path_factory.mktemp("first")
    assert main(["train", *SHORT, f"--data={data}", f"--workdir={run}"]) == 0
    return run, data


@pytest.fixture(scope="module")
def later(make):
    """Of its test films, 2 was learned, 4 is of a learned patient and 5 of the patient of 2."""
    tests = [(2, "E"), (3, "D"), (4, "ZQ7731"), (5, "E"), (6, "F")]
    return make([*((*film, "test") for film in tests), (7, "G", "train"), (8, "H", "train")])


def scored(folder):
    return {row["id"] for row in rows_of(folder / "scores.csv")}


def test_evaluate_leaves_out_learned_pixels_and_patients(first, later, tmp_path, jcxr_cli):
    assert jcxr_cli("evaluate", "--model", first[0], "--data", later, "--out", tmp_path).status == 0
    assert scored(tmp_path) == {"f3", "f6"}
    assert "3 test films are left out" in summary_of(tmp_path)["notes"][0]


def test_a_resized_copy_under_another_name_is_left_out(first, make, phantoms, tmp_path, jcxr_cli):
    data = make([(1, "X", "test"), (9, "Y", "test")])
    (data / "images/f1.dcm").unlink()
    for folder in ("images", *(f"masks/{path.name}" for path in data.glob("masks/*"))):
        copy = Image.open(phantoms / folder / "synthetic_0001.png")
        copy.resize((128, 128), Image.Resampling.NEAREST).save(data / folder / "f1.png")
    jcxr_cli("evaluate", "--model", first[0], "--data", data, "--out", tmp_path)
    assert scored(tmp_path) == {"f9"}


@pytest.mark.parametrize(("same_folder", "expected"), [(True, {"f6"}), (False, {"f5", "f6"})])
def test_a_tables_names_hold_within_a_folder(
    same_folder, expected, first, make, tmp_path, jcxr_cli
):
    data = make([(5, "", "test"), (6, "", "test")], {5: "quentin", 6: "Rita"})
    data = data.rename(tmp_path / first[1].name) if same_folder else data
    jcxr_cli("evaluate", "--model", first[0], "--data", data, "--out", tmp_path / "out")
    assert scored(tmp_path / "out") == expected
    assert "patients" in summary_of(tmp_path / "out")["notes"][0]


def test_descendants_and_ensembles_know_it_too(first, later, tmp_path, jcxr_cli):
    parent, child = shutil.copytree(first[0], tmp_path / "parent"), tmp_path / "child"
    assert (
        jcxr_cli("train", *SHORT, "--init", parent, "--data", later, "--workdir", child).status == 0
    )
    shutil.rmtree(parent)
    twin = shutil.copy(child / "model.safetensors", tmp_path / "twin.safetensors")
    assert jcxr_cli("ensemble", child, twin, "--out", tmp_path / "both").status == 0
    jcxr_cli("evaluate", "--model", tmp_path / "both", "--data", later, "--out", tmp_path / "out")
    jcxr_cli("study", "--model", child, twin, "--data", later, "--out", tmp_path / "study")
    assert scored(child) == scored(tmp_path / "out") == scored(tmp_path / "study") == {"f3", "f6"}


def test_a_run_stores_only_digests_of_patients_and_its_model_none(first):
    run, _ = first
    contents = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file()).lower()
    assert (b"zq7731" in contents, b"quentin" in contents) == (False, False)
    digests = {
        d for record in read_records(run) for d in (record.patient, record.dicom_patient) if d
    }
    assert name_digest("Quentin") in digests
    assert not any(
        digest.encode() in (run / "model.safetensors").read_bytes() for digest in digests
    )


def test_films_with_no_patients_are_said_to_be_their_own(make, tmp_path, jcxr_cli):
    data, said = make([(0, "", "train"), (1, "", "test")]), "each film counts as its own patient"
    assert said in jcxr_cli("check", data).out
    assert said in jcxr_cli("train", *SHORT, "--data", data, "--workdir", tmp_path).err
    assert said in (tmp_path / "report.html").read_text()
