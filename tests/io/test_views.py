"""Tests reading a film's view from free text."""

import pytest

from jcxr.io import views


@pytest.mark.parametrize(
    ("view", "texts"),
    [
        (
            "PA",
            [
                "PA",
                "p.a.",
                "P-A",
                "postero-anterior",
                "Posterior Anterior",
                "\uff30\uff21",
                "Chest PA",
            ],
        ),
        ("AP", ["ap supine", "A/P", "AP AXIAL", "CHEST SUPINE", "Portable", "Thorax im Liegen"]),
        ("LLD", ["AP LLD", "PA LLD"]),
        ("LATERAL", ["L", "lat", "Lateral"]),
        ("OBLIQUE", ["Chest PA Oblique"]),
        ("SWIMMERS", ["SWIMMERS"]),
        ("UNCLEAR", ["XTABLE", "frontal", "PA/AP", "PA and lateral", "正位"]),
        ("", ["", " ", "n/a", "unknown"]),
    ],
)
def test_a_stated_view(view, texts):
    assert [views.stated_view(text) for text in texts] == [view] * len(texts)


@pytest.mark.parametrize(
    ("own", "listed", "view"),
    [
        ("", "AP", "AP"),
        ("PA", "", "PA"),
        ("PA", "AP", "AP"),
        ("AP", "PA", "AP"),
        ("AP", "LATERAL", "LATERAL"),
        ("LL", "PA", "LL"),
        ("UNCLEAR", "PA", "PA"),
        ("", "UNCLEAR", "UNCLEAR"),
    ],
)
def test_a_header_and_a_table_together(own, listed, view):
    assert views.merge_listed_view(own, listed) == view
