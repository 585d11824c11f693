from jcxr.reporting.markup import latex_table, markdown_table

GRID = [["arm", "Dice [95% interval]"], ["[a_b]|<i>\\~", "0.5\n[0.4, 0.6]"]]


def test_markdown_by_hand():
    assert markdown_table(GRID).splitlines() == [
        "| arm | Dice [95% interval] |",
        "| --- | --- |",
        r"| [a\_b]\|\<i\>\\\~ | 0.5 [0.4, 0.6] |",
    ]


def test_latex_by_hand():
    _, _, header, _, row, *_ = latex_table(GRID).splitlines()
    assert header == r"arm & Dice [95\% interval] \\"
    assert row == (
        r"{[}a\_b]\textbar{}\textless{}i\textgreater{}\textbackslash{}\textasciitilde{}"
        r" & 0.5 [0.4, 0.6] \\"
    )
