"""From a source's own labels to structures."""

import re
from collections.abc import Sequence

from jcxr.errors import InputError
from jcxr.imaging.structures import canonical

ANY = "*"
DROPPED = "background"

_SYNONYMS = {
    "lung": "lungs",
    "clavicle": "clavicles",
    "lung_left": "left_lung",
    "lung_right": "right_lung",
    "clavicle_left": "left_clavicle",
    "clavicle_right": "right_clavicle",
    "_background_": DROPPED,
}


class Labels:
    """A label names its structure, unless an `OLD=NEW` pair says otherwise. A number names none."""

    def __init__(self, pairs: Sequence[str]) -> None:
        self.renamed: dict[str, str] = {}
        for pair in pairs:
            old, _, new = map(canonical, pair.rpartition("="))
            if not old or not new:
                raise InputError(f"--labels cannot read {pair!r}. Write OLD=NEW, as in 1=heart.")
            if self.renamed.setdefault(old, new) != new:
                raise InputError(f"--labels names {old} twice. Keep one.")

    def structure(self, label: str) -> str | None:
        """None for the background."""
        label = canonical(label)
        name = self.renamed.get(label, label if label == DROPPED else self.renamed.get(ANY))
        if name is None and re.fullmatch(r"-?\d*|#[0-9a-f]{6}", label):
            what = f"The label {label}" if label else "A region"
            raise InputError(f"{what} has no name. Give --labels '{label or ANY}=STRUCTURE'.")
        name = name or label
        name = _SYNONYMS.get(name, name)
        # It becomes a folder's name.
        return None if name == DROPPED else re.sub(r"[\W_]+", "_", name).strip("_") or "unnamed"
