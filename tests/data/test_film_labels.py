"""Tests how the cells of `cases.csv` become the classes and targets of film-level heads."""

import numpy as np
import pytest

from jcxr.data.case import Case
from jcxr.data.film_labels import Head, choose_heads, has_labels, shared_heads
from jcxr.data.folder import load_datasets
from jcxr.errors import InputError
from tests.support import make_dataset

NAN = np.nan


def cases_with(*cells, split="train"):
    return [
        Case(str(n), "data", None, {}, str(n), split, columns={"finding": cell})
        for n, cell in enumerate(cells)
    ]


def head_and_targets(*cells):
    cases = cases_with(*cells)
    (head,) = choose_heads(["Finding"], cases)
    return head, np.array([head.target(case) for case in cases])


def test_a_column_has_one_class_for_each_value_in_any_letter_case():
    head, targets = head_and_targets("Mild", " mild ", "Mild", "None", "", "N/A", "?")
    assert head == Head("finding", ("Mild", "None"))
    np.testing.assert_array_equal(targets, [[1, 0]] * 3 + [[0, 1]] + [[NAN, NAN]] * 3)


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("0,0", "1,0"), ("FALSE", "True"), ("n", "Yes")]
)
def test_yes_and_no_are_one_head_however_they_are_written(no, yes):
    head, targets = head_and_targets(no, yes, "-1.0", "nan", "-")
    assert head == Head("finding", ("no", "yes"))
    np.testing.assert_array_equal(targets, [[1, 0], [0, 1]] + [[NAN, NAN]] * 3)


def test_numbered_grades_are_classes():
    head, targets = head_and_targets("0", "1.0", "2", "1")
    assert head.classes == ("0", "1", "2")
    assert targets.argmax(1).tolist() == [0, 1, 2, 1]


def test_cells_that_list_findings_make_a_multilabel_head():
    head, targets = head_and_targets(
        "Mass|Effusion", "No Finding", "effusion; Mass", "Effusion", ""
    )
    assert head == Head("finding", ("Effusion", "Mass", "No Finding"), multilabel=True)
    np.testing.assert_array_equal(targets, [[1, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 0], [NAN] * 3])
    assert head.name(head.decide(np.array([0.9, 0.6, 0.4]))) == "Effusion|Mass"
    assert head.accuracy(np.array([[0.9, 0.1, 0.1]]), targets[:1]) == pytest.approx([2 / 3])


@pytest.mark.parametrize(
    "cell", ["Mass, Effusion", "Mass,Effusion,", "['Mass', ' Effusion']", "Effusion|Mass\0"]
)
def test_a_list_of_findings_is_read_however_it_is_written(cell):
    head, targets = head_and_targets(cell, "Mass")
    assert head == Head("finding", ("Effusion", "Mass"), multilabel=True)
    assert targets.tolist() == [[1, 1], [0, 1]]


def test_a_comma_between_digits_makes_no_list():
    head, _ = head_and_targets("0,5", "1,5")
    assert head == Head("finding", ("0,5", "1,5"))


def test_classes_come_from_training_films_and_any_other_value_is_never_right():
    (unseen,) = cases_with("c", split="test")
    (head,) = choose_heads(["finding"], [*cases_with("a", "b"), unseen])
    assert head.classes == ("a", "b")
    assert has_labels(unseen, [head])
    assert head.accuracy(np.array([[0.9, 0.1]]), head.target(unseen)[None]).tolist() == [0]


def test_the_view_is_read_as_every_command_reads_it(tmp_path):
    table = "id,View Position\nc0,pa\nc1,AP Supine\nc2,\nc3,sideways\n"
    cases = load_datasets([make_dataset(tmp_path, table=table)])
    (head,) = choose_heads(["view"], cases)
    assert head.classes == ("AP", "PA")
    assert [has_labels(case, [head]) for case in cases] == [True, True, False, False]


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("findings", ["a", "b"], "no column findings. Did you mean finding"),
        ("finding", ["a", "A", ""], "has 1 on training films"),
        ("finding", [str(age) for age in range(90)], "has 90 on training films"),
    ],
)
def test_a_column_that_cannot_be_learned_is_refused(column, cells, message):
    with pytest.raises(InputError, match=message):
        choose_heads([column], cases_with(*cells))


def test_an_ensemble_has_the_heads_that_all_its_members_have():
    view, sex = Head("view", ("AP", "PA")), Head("sex", ("F", "M"))
    assert shared_heads([(sex, view), (view, Head("sex", ("F", "M", "O")))]) == (view,)
