"""Tells organs, which every chest has, from lesions, which may be absent."""

import re
from collections.abc import Collection, Iterable, Mapping

from jcxr.errors import InputError
from jcxr.imaging.structures import ANATOMY, canonical_name, related_names

ORGAN = "organ"
LESION = "lesion"

Kinds = Mapping[str, str]  # `ORGAN` or `LESION`, by structure.

# The words of which organs' names are made. Model files up to version 4 know only the first list.
_ORGAN_WORDS_OF_VERSION_4 = (
    "lung|heart|clavicle|rib|spine|scapula|trachea|diaphragm|mediastinum|aorta|thorax|chest|"
    "field|left|right|with|and"
)
_MORE_ORGAN_WORDS = (
    "cardiac|silhouette|cardiomediastinum|cardiomediastinal|mediastinal|thoracic|cage|wall|liver|"
    "stomach|spleen|oesophagus|esophagus|hemidiaphragm|hilum|hila|carina|bronchus|bronchi|airway|"
    "aortic|arch|knob|lobe|upper|middle|lower|sternum|vertebra|humerus|humeri|breast|bone|"
    "atrium|ventricle|anterior|posterior|\\d+"
)
_LESION_WORD = re.compile(
    "lesion|opacit|infiltrat|nodule|mass|cavit|effusion|pneumo|consolidat|fracture|tumou?r"
)


def _name_pattern(words: str) -> re.Pattern[str]:
    """Compiles a pattern for names that join `words`, singular or plural, with underscores."""
    return re.compile(f"(({words})[se]?(_|$))+")


_ORGAN_NAME = _name_pattern(f"{_ORGAN_WORDS_OF_VERSION_4}|{_MORE_ORGAN_WORDS}")
_ORGAN_NAME_OF_VERSION_4 = _name_pattern(_ORGAN_WORDS_OF_VERSION_4)


def declared_kind(name: str, declared: Kinds) -> str | None:
    """Returns the kind that is declared for a structure, or None.

    A side takes the kind of its union or its other side, and a union takes that of a side.
    """
    for related in related_names(name):
        if related in declared:
            return declared[related]
    return None


def declared_without_masks(declared: Kinds, structures: Collection[str]) -> list[str]:
    """Lists the declared names that stand for none of `structures`, and so may be mistyped."""
    known = {related for name in structures for related in related_names(name)}
    return [name for name in declared if name not in known]


def lesions_among(names: Iterable[str], declared: Kinds) -> tuple[str, ...]:
    """Picks the lesions: those declared so, and the undeclared that are not named as organs are."""

    def is_lesion(name: str) -> bool:
        if kind := declared_kind(name, declared):
            return kind == LESION
        return name.isdecimal() or not _ORGAN_NAME.fullmatch(name)

    return tuple(filter(is_lesion, names))


def lesions_of_version_4(names: Iterable[str]) -> tuple[str, ...]:
    """Picks the lesions of a model file up to version 4, which stores no kinds."""
    return tuple(name for name in names if not _ORGAN_NAME_OF_VERSION_4.fullmatch(name))


def parse_kinds(pairs: Iterable[tuple[str, object]], where: str) -> dict[str, str]:
    """Checks the kinds that a user declares, and returns them by canonical name.

    Args:
        pairs: each structure's name with its kind, in any spelling of spaces and letter case.
        where: the file or flag that they came from, for messages.

    Raises:
        InputError: if a name is empty, a kind is unknown, one of `ANATOMY` is called a lesion,
            or a structure is given both kinds.
    """
    kinds: dict[str, str] = {}
    for name, text in pairs:
        name = canonical_name(name)
        kind = canonical_name(str(text))
        if not name or kind not in (ORGAN, LESION):
            raise InputError(f"{where} calls {name or 'nothing'} {text!r}. Write organ or lesion.")
        if kind == LESION and name in ANATOMY:
            raise InputError(f"{where} calls {name} a lesion. Give a lesion a name of its own.")
        if declared_kind(name, kinds) not in (None, kind):
            raise InputError(f"{where} calls {name} both an organ and a lesion. Keep one.")
        kinds[name] = kind
    return kinds


def read_kinds(text: str, where: str) -> dict[str, str]:
    """Parses `liver=organ,nodule=lesion`, from a flag or a config, as `parse_kinds` does pairs."""
    pairs = []
    for item in text.split(","):
        if item.strip():
            name, _, kind = item.partition("=")
            pairs.append((name, kind))
    return parse_kinds(pairs, where)


def describe_kinds(names: Iterable[str], lesions: Iterable[str], declared: Kinds) -> str:
    """Says in a few sentences which structures are taken for organs, and which for lesions.

    If a lesion is neither declared nor named as lesions are, it adds how to declare it an organ.
    """
    lesions = list(lesions)
    organs = [name for name in names if name not in lesions]
    sentences = []
    if organs:
        sentences.append(f"Organs: {', '.join(organs)}.")
    if lesions:
        sentences.append(f"Lesions: {', '.join(lesions)}.")
    undeclared = (name for name in lesions if not declared_kind(name, declared))
    if guessed := [name for name in undeclared if not _LESION_WORD.search(name)]:
        sentences.append(
            f"The kind of {', '.join(guessed)} is not declared. For an organ, put "
            f'"kinds": {{"{guessed[0]}": "organ"}} in jcxr.json.'
        )
    return " ".join(sentences)
