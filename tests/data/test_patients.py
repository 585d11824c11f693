import numpy as np
import pytest

from benchmarks.forms import write_dicom
from jcxr.data.folder import list_datasets, load_datasets
from jcxr.data.patients import patient_notes
from tests.support import make_dataset, picture


def dicom_set(folder, headers, table=None):
    """Writes films f00, f01 and so on. A header is a PatientID, or a dict of elements."""
    (folder / "images").mkdir(parents=True)
    for index, header in enumerate(headers):
        tags = header if isinstance(header, dict) else {"PatientID": header}
        write_dicom(folder / f"images/f{index:02}.dcm", np.uint16(picture(index)), **tags)
    if table:
        (folder / "cases.csv").write_text(table)
    return folder


def people(*folders):
    """Numbers each film's patient, in order of first sight."""
    persons = [case.person for case in load_datasets(folders)]
    return [list(dict.fromkeys(persons)).index(person) for person in persons]


def test_a_dicom_patient_is_the_same_in_every_folder_but_not_under_another_issuer(tmp_path):
    other = {"PatientID": "7", "IssuerOfPatientID": "elsewhere"}
    first = dicom_set(tmp_path / "a", ["7", "8", "7", other])
    second = dicom_set(tmp_path / "b", ["8", "9", other])
    assert people(first, second) == [0, 1, 0, 2, 1, 3, 2]


@pytest.mark.parametrize(
    "headers",
    [
        ["ANONYMOUS", "ANONYMOUS", "5"],
        ["", "", "5"],
        ["000000", "000000", "5"],
        ["Anonymized Patient", "Anonymized Patient", "5"],
        ["study42"] * 3,
        ["study42"] * 10 + ["5", "6"],
        [*({"PatientID": "12345", "PatientBirthDate": f"19{n}00101"} for n in "567"), "5"],
    ],
)
def test_an_anonymisers_placeholder_names_nobody(headers, tmp_path):
    assert people(dicom_set(tmp_path, headers)) == list(range(len(headers)))
    assert "each film counts as its own patient" in patient_notes(load_datasets([tmp_path]))[0]


def test_the_table_comes_first_and_headers_fill_its_gaps(tmp_path):
    table = "id,patient\nf00,ann\nf01,ann\nf02,\nf03,bob\nf04,\n"
    assert people(dicom_set(tmp_path, ["1", "2", "3", "3", "4"], table)) == [0, 0, 1, 1, 2]
    assert not patient_notes(load_datasets([tmp_path]))


@pytest.mark.parametrize(
    "column",
    ["Patient ID", "patient_no", "PatientName", "subject_id", "MRN", "pid", "anon_patient_id"],
)
def test_a_column_that_plainly_names_patients_is_used(column, tmp_path):
    table = f"id,Patient Age,{column}\nc0,50,P1\nc1,50,P2\nc2,51,p1\n"
    assert people(make_dataset(tmp_path, 3, table)) == [0, 1, 0]


@pytest.mark.parametrize("column", ["pateint", "patient_at_site_id"])
def test_a_column_that_may_name_patients_is_refused_by_name(column, tmp_path):
    faults = []
    list_datasets([make_dataset(tmp_path, 1, f"id,{column}\nc0,P1\n")], faults)
    assert f"has a column {column!r}" in faults[0]


def test_check_finds_a_dicom_patient_in_two_splits_and_does_not_name_them(tmp_path, jcxr_cli):
    table = "id,split\nf00,train\nf01,train\nf02,test\n"
    result = jcxr_cli("check", dicom_set(tmp_path, ["ZQ7731", "2", "ZQ7731"], table))
    assert "f00 in train and f02 in test" in result.err
    assert "ZQ7731" not in result.err + result.out
