"""The two kinds of structure: an organ is in every chest, and a lesion may be absent."""

import re
from collections.abc import Collection, Iterable, Mapping

from jcxr.errors import InputError
from jcxr.imaging.structures import ANATOMY, TARGET, canonical_name, related_names

ORGAN, LESION = "organ", "lesion"

Kinds = Mapping[str, str]  # `ORGAN` or `LESION`, by structure.

_WORDS_OF_VERSION_4 = (
    "lung|heart|clavicle|rib|spine|scapula|trachea|diaphragm|mediastinum|aorta|thorax|chest|"
    "field|left|right|with|and"
)
_MORE_WORDS = (
    "cardiac|silhouette|cardiomediastinum|cardiomediastinal|mediastinal|thoracic|cage|wall|liver|"
    "stomach|spleen|oesophagus|esophagus|hemidiaphragm|hilum|hila|carina|bronchus|bronchi|airway|"
    "aortic|arch|knob|lobe|upper|middle|lower|sternum|vertebra|humerus|humeri|breast|bone|"
    "atrium|ventricle|anterior|posterior|\\d+"
)
_LESION_WORD = re.compile(
    "lesion|opacit|infiltrat|nodule|mass|cavit|effusion|pneumo|consolidat|fracture|tumou?r"
)


def _made_of(words: str) -> re.Pattern[str]:
    return re.compile(f"(({words})[se]?(_|$))+")


_ORGAN_NAME = _made_of(f"{_WORDS_OF_VERSION_4}|{_MORE_WORDS}")
_ORGAN_NAME_OF_VERSION_4 = _made_of(_WORDS_OF_VERSION_4)


def declared_kind(name: str, declared: Kinds) -> str | None:
    """Looks a structure up. A side has the kind of its union or other side, and the reverse."""
    return next((declared[each] for each in related_names(name) if each in declared), None)


def undrawn(declared: Kinds, structures: Collection[str]) -> list[str]:
    """Lists the declared names that stand for none of `structures`, and so may be mistyped."""
    drawn = {other for name in structures for other in related_names(name)}
    return [name for name in declared if name not in drawn]


def lesions_among(names: Iterable[str], declared: Kinds) -> tuple[str, ...]:
    """Picks the lesions: those declared so, and the undeclared that are not named as organs are."""

    def is_lesion(name: str) -> bool:
        if kind := declared_kind(name, declared):
            return kind == LESION
        return name != TARGET and (name.isdecimal() or not _ORGAN_NAME.fullmatch(name))

    return tuple(filter(is_lesion, names))


def lesions_of_version_4(names: Iterable[str]) -> tuple[str, ...]:
    """Picks the lesions of a model file up to version 4, which stores no kinds."""
    return tuple(n for n in names if n != TARGET and not _ORGAN_NAME_OF_VERSION_4.fullmatch(n))


def parse_kinds(pairs: Iterable[tuple[str, object]], where: str) -> dict[str, str]:
    """Checks a user's pairs of a structure and its kind. `where` names their place in messages."""
    kinds: dict[str, str] = {}
    for name, text in pairs:
        name, kind = canonical_name(name), canonical_name(str(text))
        if not name or kind not in (ORGAN, LESION):
            raise InputError(f"{where} calls {name or 'nothing'} {text!r}. Write organ or lesion.")
        if kind == LESION and name in ANATOMY:
            raise InputError(f"{where} calls {name} a lesion. Give a lesion a name of its own.")
        if (declared_kind(name, kinds) or kind) != kind:
            raise InputError(f"{where} calls {name} both an organ and a lesion. Keep one.")
        kinds[name] = kind
    return kinds


def read_kinds(text: str, where: str) -> dict[str, str]:
    """Reads kinds as a flag or a config gives them: `liver=organ,nodule=lesion`."""
    pairs = (pair.partition("=") for pair in text.split(",") if pair.strip())
    return parse_kinds(((name, kind) for name, _, kind in pairs), where)


def describe_kinds(names: Iterable[str], lesions: Iterable[str], declared: Kinds) -> str:
    """Says in a sentence or two what each structure is taken for."""
    names, lesions = list(names), list(lesions)
    groups = {"Organs": [name for name in names if name not in lesions], "Lesions": lesions}
    said = [f"{title}: {', '.join(some)}." for title, some in groups.items() if some]
    undeclared = (name for name in lesions if not declared_kind(name, declared))
    if guessed := [name for name in undeclared if not _LESION_WORD.search(name)]:
        said.append(
            f"The kind of {', '.join(guessed)} is not declared. For an organ, put "
            f'"kinds": {{"{guessed[0]}": "organ"}} in jcxr.json.'
        )
    return " ".join(said)
