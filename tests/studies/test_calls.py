from types import SimpleNamespace

from jcxr.studies.calls import changed_calls


def member(label, baseline, films):
    arm, division = (
        SimpleNamespace(label=label, baseline=baseline),
        SimpleNamespace(fold=0, site=""),
    )
    return SimpleNamespace(arm=arm, division=division, scores=lambda _: films)


def test_only_calls_that_differ_from_the_baselines_are_listed():
    def film(ctr, enlarged, nodule):
        return {"ctr": ctr, "calls": {"enlarged": (enlarged, "yes"), "nodule": (nodule, "no")}}

    old = member("old", "", {"a": film(0.49, "no", "no"), "b": film(0.6, "yes", "yes"), "c": {}})
    new = {"a": film(0.52, "yes", "no"), "b": film(0.7, "yes", "no"), "c": film(0.7, "yes", "no")}
    assert [list(row.values()) for row in changed_calls([old, member("new", "old", new)])] == [
        ["new", "old", "a", "enlarged", "no", "yes", "yes", 0.49, 0.52],
        ["new", "old", "b", "nodule", "yes", "no", "no", None, None],
    ]
