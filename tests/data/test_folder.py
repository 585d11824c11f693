import shutil

import pytest

from jcxr import InputError
from jcxr.data.folder import list_cases, list_datasets
from tests.support import make_dataset


def listed(folder):
    """Returns the cases of `folder`, and its faults."""
    faults = []
    return list_cases(folder, faults), faults


@pytest.mark.parametrize(
    "table",
    [
        "id,patient,split,ctr\nc0,p,train,0.45\nc1,q,val,\n",
        "\ufeffID;Patient;Split;CTR\r\nc0;p;Train;0,45\r\n;;;\r\nc1;q;VALIDATION;n/a\r\n",
        "My films\n\nid\tpatient\tsplit\tctr\t\nc0.png\t p \ttraining\t45%\t\nc1\tq\tval\n",
        'ctr, split, patient, id\n"0.45", train, "p", c0\n, val, q, c1',
    ],
)
def test_tables_as_people_save_them(table, tmp_path):
    cases, faults = listed(make_dataset(tmp_path, 2, table))
    assert not faults
    facts = [(case.id, case.patient, case.split, case.ctr) for case in cases]
    assert facts == [("c0", "p", "train", 0.45), ("c1", "q", "val", None)]


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("name,split\nc0,train", "no column named id"),
        ("id,split\n", "no rows"),
        ("id,split\nc0,trian", "line 2: the split is 'trian'"),
        ("id,split\nc0,", "line 2: the split is ''"),
        ("id,ctr\nc0,45", "line 2: the ctr is '45'"),
        ("id,ctr\nc0,0,45", "line 2, has more cells"),
        ("id\nc0\nc0", "line 3: c0 is on line 2 too"),
        ("id\nc9", "line 2: there is no film 'c9'"),
        ("id,split,Split\nc0,val,test", "two columns named split"),
        ("id,splits\nc0,holdout", "Name it split"),
    ],
)
def test_a_faulty_table_names_the_line_and_the_cause(table, fault, tmp_path):
    (found,) = listed(make_dataset(tmp_path, 1, table))[1]
    assert fault in found
    assert "cases.csv" in found


def test_a_film_must_have_a_row_where_rows_decide_the_split(tmp_path):
    assert "no row for c1" in listed(make_dataset(tmp_path, 2, "id,split\nc0,val"))[1][0]
    assert not listed(make_dataset(tmp_path, 2, "id,note\nc0,fine"))[1]


def test_partial_labels_and_other_spellings(tmp_path):
    make_dataset(tmp_path, 2)
    (tmp_path / "masks/left_lung").rename(tmp_path / "masks/Left Lung")
    (tmp_path / "masks/right_lung/c1.png").unlink()
    cases, _ = listed(tmp_path)
    assert cases[0].labelled == {"left_lung", "right_lung", "lungs", "heart"}
    assert cases[1].labelled == {"left_lung", "heart"}


def test_several_data_sets_never_share_an_id_or_a_patient(tmp_path):
    first = make_dataset(tmp_path / "a" / "set", 1)
    second = shutil.copytree(first, tmp_path / "b" / "set")
    cases = list_datasets([first, second], [])
    assert [case.id for case in cases] == ["set/c0", "set~2/c0"]
    assert cases[0].person != cases[1].person
    with pytest.raises(InputError, match="twice"):
        list_datasets([first, first / ".." / "set"], [])
