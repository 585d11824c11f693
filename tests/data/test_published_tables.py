"""Tables in the shapes that NIH, MIMIC-CXR and CheXpert publish, with made-up rows."""

import shutil

import pytest

from jcxr.data.folder import load_datasets
from jcxr.workflows.predict.inputs import find_inputs, listed_facts
from tests.support import picture, rows_of, save

NIH = """\
Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,\
OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],
00000001_000.png,Cardiomegaly,0,1,58,M,PA,2682,2749,0.143,0.143,
00000001_001.png,Cardiomegaly|Emphysema,1,1,58,M,AP,2894,2729,0.143,0.143,
00000002_000.png,No Finding,0,2,81,M,PA,2500,2048,0.171,0.171,
00000003_000.png,Hernia,0,3,81,F,PA,2582,2991,0.143,0.143,
"""
MIMIC = """\
dicom_id,subject_id,study_id,PerformedProcedureStepDescription,ViewPosition,Rows,Columns,\
ViewCodeSequence_CodeMeaning,PatientOrientationCodeSequence_CodeMeaning,split
aa-01,101,501,CHEST (PA AND LAT),PA,3056,2544,postero-anterior,Erect,validate
aa-02,101,502,CHEST (PORTABLE AP),,3056,2544,,,validate
bb-01,102,503,CHEST (PA AND LAT),PA,3056,2544,postero-anterior,Erect,test
cc-01,103,504,CHEST (PA AND LAT),LL,3056,2544,left lateral,Erect,train
"""
CHEXPERT = """\
Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding
CheXpert-v1.0/train/patient00001/study1/view1_frontal.jpg,Female,68,Frontal,PA,1.0
CheXpert-v1.0/train/patient00001/study2/view1_frontal.jpg,Female,68,Frontal,AP,
CheXpert-v1.0/train/patient00002/study1/view1_frontal.jpg,Male,41,Frontal,PA,
CheXpert-v1.0/train/patient00002/study1/view2_lateral.jpg,Male,41,Lateral,,
"""


@pytest.mark.parametrize(
    ("table", "films", "splits"),
    [
        (NIH, ["00000001_000", "00000001_001", "00000002_000"], [None] * 3),
        (
            MIMIC,
            ["p10/p101/s501/aa-01", "p10/p101/s502/aa-02", "p10/p102/s503/bb-01"],
            ["val", "val", "test"],
        ),
        (
            CHEXPERT,
            [f"patient0000{p}/study{s}/view1_frontal" for p, s in ("11", "12", "21")],
            [None] * 3,
        ),
    ],
)
def test_every_command_finds_the_same_patients_splits_and_views(table, films, splits, tmp_path):
    for index, name in enumerate(films):
        save(tmp_path / f"images/{name}.jpg", picture(index))
    (tmp_path / "cases.csv").write_text(table)
    cases = load_datasets([tmp_path])
    assert [(case.view, case.split) for case in cases] == list(
        zip(["PA", "AP", "PA"], splits, strict=True)
    )
    assert cases[0].person == cases[1].person != cases[2].person

    def views(*paths):
        files = find_inputs(paths).values()
        listed = listed_facts(paths, files)
        return [listed[file].view or None if file in listed else None for file in files]

    assert views(tmp_path) == views(tmp_path / "images") == ["PA", "AP", "PA"]
    assert views(tmp_path / f"images/{films[1]}.jpg") == ["AP"]
    plain = (tmp_path / "images").rename(tmp_path / "plain")
    shutil.move(tmp_path / "cases.csv", plain)
    assert views(plain) == ["PA", "AP", "PA"]


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("cases.csv", "id,view,site\n001,AP,Köln\n".encode("cp1252"), "in UTF-8"),
        ("cases.csv", b"name,view\n001,AP\n", "no column named id"),
        ("cases.csv", b"id,view\n1,AP\n", "there is no film '1'"),
        ("cases.csv", b"id,view\n001,AP\n001.png,PA\n", "on line 2 too"),
        ("Cases.xlsx", b"PK", "Save it as cases.csv"),
    ],
)
def test_a_table_that_cannot_be_used_stops_predict(name, table, cause, tmp_path, jcxr_cli):
    save(tmp_path / "films/001.png", picture(0))
    (tmp_path / "films" / name).write_bytes(table)
    result = jcxr_cli("predict", tmp_path / "films", "--out", tmp_path / "out")
    assert (result.status, name in result.err, cause in result.err) == (2, True, True)
    assert not (tmp_path / "out").exists()


def test_a_view_that_is_not_understood_is_not_judged_as_pa(run, phantoms, tmp_path, jcxr_cli):
    films = tmp_path / "films"
    films.mkdir()
    for name in "abc":
        shutil.copy(phantoms / "images/synthetic_0001.png", films / f"{name}.png")
    (films / "cases.csv").write_text("id,Projection\na,PA\nb,sitzend\nc,AP LLD\n")
    jcxr_cli("predict", films, "--model", run, "--out", tmp_path / "out", "--view=PA")
    first, second, third = rows_of(tmp_path / "out/results.csv")
    assert first["enlarged"] in ("yes", "no")
    assert (second["view"], second["enlarged"]) == ("UNCLEAR", "not comparable")
    assert (third["view"], third["status"]) == ("LLD", "skipped")


def test_an_import_keeps_the_table_of_its_films(tmp_path, jcxr_cli):
    for index, name in enumerate(["00000001_001", "00000002_000"]):
        save(tmp_path / f"source/images/{name}.png", picture(index))
        save(tmp_path / f"source/labels/{name}.png", 255 * (picture(index) > 230).astype("uint8"))
    (tmp_path / "source/cases.csv").write_text(NIH)
    call = "import", "labelmap", tmp_path / "source", tmp_path / "new", "--labels=255=nodule"
    assert jcxr_cli(*call).status == 0
    cases = load_datasets([tmp_path / "new"])
    assert [(case.patient, case.view) for case in cases] == [("1", "AP"), ("2", "PA")]
