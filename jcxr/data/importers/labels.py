"""Maps the labels that a source uses to the names of structures."""

import contextlib
import os
import re
from collections.abc import Collection, Sequence

from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name

WILDCARD = "*"  # In `--labels`, it stands for every label that no other pair mentions.
BACKGROUND = "background"

_MAX_FOLDER_NAME_BYTES = 255
_UNNAMED_LABEL = re.compile(r"-?\d*|#[0-9a-f]{6}")  # A number, a colour or nothing.
_SYNONYMS = {
    "lung": "lungs",
    "clavicle": "clavicles",
    "lung_left": "left_lung",
    "lung_right": "right_lung",
    "clavicle_left": "left_clavicle",
    "clavicle_right": "right_clavicle",
    "_background_": BACKGROUND,
    "__background__": BACKGROUND,
}


class LabelMapping:
    """Maps a source's labels to structures.

    A label is its structure's name, unless a pair renames it. A number or a colour is no name, and
    so needs a pair.

    Args:
        pairs: the `OLD=NEW` pairs of `--labels`.

    Attributes:
        renamed: the new name for each old one, both spelt as `canonical_name` spells them.

    Raises:
        InputError: if a pair is malformed, or two give one label different names.
    """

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
        is_called_background = _SYNONYMS.get(label, label) == BACKGROUND
        return is_called_background and self.renamed.get(label, BACKGROUND) == BACKGROUND

    def structure(self, label: str) -> str | None:
        """Returns the structure that `label` stands for, or None for the background.

        Raises:
            InputError: if the label has no name, or its name cannot be a folder's.
        """
        if self.is_background(label):
            return None
        label = canonical_name(label)
        name = self.renamed.get(label, self.renamed.get(WILDCARD))
        if name is None and _UNNAMED_LABEL.fullmatch(label):
            subject = f"The label {label}" if label else "A region"
            raise InputError(
                f"{subject} has no name. Give --labels '{label or WILDCARD}=STRUCTURE'."
            )
        name = name or label
        name = _SYNONYMS.get(name, name)
        return None if name == BACKGROUND else _folder_name(name)

    def checked_labels(
        self, used: Collection[str], drawn: Collection[str], tags: Collection[str]
    ) -> list[str]:
        """Lists the labels that count as absent from a film if it has no region of them.

        A tag says that the film shows its label somewhere. If no such region is drawn, that
        structure is unlabelled, and not absent.

        Args:
            used: the labels of the regions on all of the source's films.
            drawn: the labels of this film's regions.
            tags: the labels that are given to this film as a whole.

        Returns:
            Those of `used` that belong in the item's `checked`, sorted.
        """
        tagged = {canonical_name(tag) for tag in tags} & {canonical_name(label) for label in used}
        tagged_structures = {self._structure_or_label(tag) for tag in tagged}
        drawn_structures = {self._structure_or_label(label) for label in drawn}
        unlabelled = tagged_structures - drawn_structures
        return sorted(label for label in used if self._structure_or_label(label) not in unlabelled)

    def _structure_or_label(self, label: str) -> str | None:
        try:
            return self.structure(label)
        except InputError:  # Each film that needs the name is refused for it later.
            return label


def label_text(value: object) -> str:
    """Returns a JSON value as a label, which is empty for null."""
    return "" if value is None else str(value)


def _folder_name(name: str) -> str:
    """Spells a structure's name so that it can be a folder's."""
    folder = re.sub(r"[\W_]+", "_", name).strip("_") or "unnamed"
    with contextlib.suppress(UnicodeEncodeError):
        if len(os.fsencode(folder)) <= _MAX_FOLDER_NAME_BYTES:
            return folder
    raise InputError(f"The label {name[:40]!a} cannot name a folder. Rename it with --labels.")
