"""An archive as a hospital exports it: other objects among the films, and patients who return."""

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.fileset import FileSet

from benchmarks.forms import write_dicom
from jcxr.io.dicom import reader
from jcxr.workflows.predict import follow_up
from tests.support import rows_of, save

SECRETS = ("ZQ7731", "Quentin", "20190301", "1.2.3.77")


@pytest.fixture(scope="module")
def stored(phantoms):
    return [np.asarray(Image.open(path)) for path in sorted((phantoms / "images").iterdir())]


@pytest.fixture
def write(tmp_path, stored):
    """Writes film number `index` into the archive, with the tags of a study."""

    def call(name, index=0, patient="ZQ7731", date="20190301", **tags):
        path = tmp_path / "archive" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        study = {"PatientID": patient, "PatientName": "Quentin", "StudyDate": date}
        study |= {"StudyInstanceUID": f"1.2.3.77.{date}", "Modality": "DX", "ViewPosition": "PA"}
        return write_dicom(path, stored[index], **study | tags)

    return call


@pytest.fixture
def predict(run, tmp_path, jcxr_cli):
    def call(*flags, films="archive", out="out", status=0):
        result = jcxr_cli(
            "predict", tmp_path / films, "--model", run, "--out", tmp_path / out, *flags
        )
        assert result.status == status, result.err
        return {row["id"]: row for row in rows_of(tmp_path / out / "results.csv")}

    return call


def test_what_is_no_frontal_chest_film_is_skipped_undecoded(write, predict, tmp_path, monkeypatch):
    write("pa")
    write("chest_filed_as_abdomen", 1, BodyPartExamined="ABDOMEN", SeriesDescription="Thorax pa")
    reasons = {"lateral": "its view is LL", "knee": "body part is KNEE", "ct": "modality is CT"}
    reasons |= {"report": "Basic Text SR", "seg": "segmentation", "letter.pdf": "a document"}
    write("lateral", ViewPosition="LL")
    write("knee", BodyPartExamined="KNEE")
    write("ct", Modality="CT", NumberOfFrames=40)
    write("seg", Modality="SEG")
    write("report", SOPClassUID=pydicom.uid.BasicTextSRStorage, Modality="SR")
    (tmp_path / "archive/letter.pdf").write_bytes(b"%PDF-1.7")
    decoded, decode = [], reader._decode
    monkeypatch.setattr(reader, "_decode", lambda *args: decoded.append(args[0]) or decode(*args))

    rows = predict()
    assert len(decoded) == len(list(tmp_path.glob("out/masks/heart/*"))) == 2
    for name, reason in reasons.items():
        assert rows[name]["status"] == "skipped" and reason in rows[name]["message"]
    report = (tmp_path / "out/report.html").read_text()
    assert "6 more files were skipped" in report and "<td>knee" not in report
    assert predict() == rows and len(decoded) == 2
    assert predict("--no-skip", status=1)["lateral"]["status"] == "flagged"


def test_a_dicomdir_is_an_input_whatever_case_its_files_have(write, predict, tmp_path):
    files = FileSet()
    needed = {"StudyTime": "1200", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1}
    for index in range(2):
        files.add(write(f"{index}", index, SeriesInstanceUID="1.2", **needed))
    files.write(tmp_path / "disc")
    (tmp_path / "disc/PT000000").rename(tmp_path / "disc/pt000000")
    (tmp_path / "disc/viewer.exe").write_bytes(b"MZ")
    rows = predict(films="disc/DICOMDIR")
    assert list(rows) == [f"pt000000/ST000000/SE000000/IM00000{index}" for index in range(2)]
    assert {row["status"] for row in rows.values()} == {"ok"}


def test_patients_are_followed_under_numbers_that_last(write, predict, tmp_path):
    write("b/first", 0)
    write("b/first_ap", 1, ViewPosition="AP")
    write("b/first_lateral", 1, ViewPosition="LL")
    write("c/bedside", 2, date="20190311", ViewPosition="AP")
    write("d/last", 3, date="20200301")
    write("e/other", 4, patient="other")
    rows = predict()
    numbers = [(row["patient"], row["study"]) for row in rows.values()]
    assert numbers == [*[("1", "1")] * 3, ("1", "2"), ("1", "3"), ("2", "4")]

    studies = rows_of(tmp_path / "out/studies.csv")
    change = str(round(float(rows["d/last"]["ctr"]) - float(rows["b/first"]["ctr"]), 4))
    assert [
        [row[k] for k in ("id", "films", "days", "change", "compared_with")] for row in studies
    ] == [
        ["b/first", "2", "0", "", ""],
        ["c/bedside", "1", "10", "", ""],
        ["d/last", "1", "366", change, "1"],
        ["e/other", "1", "0", "", ""],
    ]
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 1
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        assert not [secret for secret in SECRETS if secret.encode() in path.read_bytes()], path

    for shard in ("1/2", "0/2"):
        predict("--shard", shard, out="shards")
    assert rows_of(tmp_path / "shards/studies.csv") == studies
    write("a/new", 5, patient="new")
    grown = predict()
    assert grown.pop("a/new")["patient"] == "3" and grown == rows


def test_a_table_names_the_patients_of_plain_pictures(stored, predict, tmp_path):
    for index in range(3):
        save(tmp_path / f"archive/{index}.png", stored[index])
    (tmp_path / "archive/cases.csv").write_text("id,Patient ID\n0,Ann\n1,ann\n2,\n")
    assert [(r["patient"], r["study"]) for r in predict().values()] == [
        ("1", "1"),
        ("1", "2"),
        ("", ""),
    ]


def test_two_tables_never_name_the_same_patient(stored, predict, tmp_path):
    for index, site in enumerate(("north", "south")):
        save(tmp_path / f"archive/{site}/export/0.png", stored[index])
        (tmp_path / f"archive/{site}/export/cases.csv").write_text("id,patient\n0,1\n")
    assert [row["patient"] for row in predict().values()] == ["1", "2"]


def test_an_anonymisers_one_patient_id_joins_nobody():
    rows = [{"facts": {"patient": "a", "traits": traits}} for traits in "xyz"]
    assert follow_up.patient_keys(rows) == [""] * 3
    assert follow_up.patient_keys(rows[:2]) == ["a"] * 2


def test_a_missing_film_stops_the_batch_and_loses_nothing(write, predict, tmp_path):
    write("a")
    missing = write("b", 1)
    rows = predict()
    missing.unlink()
    assert predict(status=2) == rows and (tmp_path / "out/masks/heart/b.png").exists()
