"""Lists the films on which an arm of a study makes another call than its baseline does."""

from collections.abc import Sequence
from typing import Any

from jcxr.studies.members import Member

COLUMNS = ("arm", "against", "id", "finding", "before", "after", "truth", "ctr_before", "ctr_after")


def changed_calls(members: Sequence[Member]) -> list[dict[str, Any]]:
    """Returns a row with `COLUMNS` for each finding on a film that two arms call differently.

    Args:
        members: those that have been scored.
    """
    by_arm = {(m.arm.label, m.division.fold, m.division.site): m for m in members}
    rows = []
    for member in members:
        baseline = by_arm.get((member.arm.baseline, member.division.fold, member.division.site))
        if not baseline:
            continue
        earlier = baseline.scores(None)
        for name, film in member.scores(None).items():
            other = earlier.get(name, {})
            for finding, (after, truth) in film.get("calls", {}).items():
                before, _ = other.get("calls", {}).get(finding, (after, ""))
                if before == after:
                    continue
                ratios = [other["ctr"], film["ctr"]] if finding == "enlarged" else [None, None]
                cells = [member.arm.label, member.arm.baseline, name, finding, before, after, truth]
                rows.append(dict(zip(COLUMNS, cells + ratios, strict=True)))
    return rows
