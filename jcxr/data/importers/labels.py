"""From a source's own labels to structures."""

import contextlib
import os
import re
from collections.abc import Collection, Sequence

from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name

ANY = "*"
DROPPED = "background"

_LONGEST_NAME = 255  # In bytes.
_SYNONYMS = {
    "lung": "lungs",
    "clavicle": "clavicles",
    "lung_left": "left_lung",
    "lung_right": "right_lung",
    "clavicle_left": "left_clavicle",
    "clavicle_right": "right_clavicle",
    "_background_": DROPPED,
    "__background__": DROPPED,
}


class Labels:
    """A label names its structure, unless an `OLD=NEW` pair says otherwise. A number names none."""

    def __init__(self, pairs: Sequence[str]) -> None:
        self.renamed: dict[str, str] = {}
        for pair in pairs:
            old, _, new = map(canonical_name, pair.rpartition("="))
            if not old or not new:
                raise InputError(f"--labels cannot read {pair!r}. Write OLD=NEW, as in 1=heart.")
            if self.renamed.setdefault(old, new) != new:
                raise InputError(f"--labels names {old} twice. Keep one.")

    def is_background(self, label: str) -> bool:
        """Tells whether the source itself calls `label` background, and no pair renames it."""
        label = canonical_name(label)
        return _SYNONYMS.get(label, label) == DROPPED == self.renamed.get(label, DROPPED)

    def structure(self, label: str) -> str | None:
        """Names the structure that `label` stands for, or gives None for the background."""
        if self.is_background(label):
            return None
        label = canonical_name(label)
        name = self.renamed.get(label, self.renamed.get(ANY))
        if name is None and re.fullmatch(r"-?\d*|#[0-9a-f]{6}", label):
            what = f"The label {label}" if label else "A region"
            raise InputError(f"{what} has no name. Give --labels '{label or ANY}=STRUCTURE'.")
        name = name or label
        name = _SYNONYMS.get(name, name)
        return None if name == DROPPED else _folder_name(name)

    def looked_for(
        self, used: Collection[str], drawn: Collection[str], tags: Collection[str]
    ) -> list[str]:
        """Lists the `used` labels that a film is free of, wherever it has no region of them.

        A tag says that the film shows its label somewhere. With no such region `drawn`, that
        structure is unlabelled, and not absent.
        """
        tagged = {canonical_name(tag) for tag in tags} & {canonical_name(label) for label in used}
        unplaced = {self._named(tag) for tag in tagged} - {self._named(label) for label in drawn}
        return sorted(label for label in used if self._named(label) not in unplaced)

    def _named(self, label: str) -> str | None:
        try:
            return self.structure(label)
        except InputError:  # Each film that needs the name is refused for it later.
            return label


def label_text(value: object) -> str:
    """Gives a JSON value as a label. Null is no label."""
    return "" if value is None else str(value)


def _folder_name(name: str) -> str:
    """Spells a structure's name so that it can be a folder's."""
    folder = re.sub(r"[\W_]+", "_", name).strip("_") or "unnamed"
    with contextlib.suppress(UnicodeEncodeError):
        if len(os.fsencode(folder)) <= _LONGEST_NAME:
            return folder
    raise InputError(f"The label {name[:40]!a} cannot name a folder. Rename it with --labels.")
