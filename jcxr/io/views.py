"""Reads a film's view from the words that headers and tables use for it."""

import re
import unicodedata
from collections.abc import Iterable

FRONTAL_VIEWS = ("PA", "AP")
# From the most specific down. The short ones are DICOM's terms for lateral, decubitus and oblique.
OTHER_VIEWS = (
    *("LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO"),
    *("DECUBITUS", "OBLIQUE", "SWIMMERS", "LORDOTIC", "LL", "RL", "LATERAL"),
)
# A view that is stated, and is not understood. Unlike an empty one, it never counts as PA.
UNCLEAR = "UNCLEAR"

_LATERALS = {"LL", "RL", "LATERAL"}
_SYNONYMS = {
    **dict.fromkeys(("LAT", "LATERALE", "LATERALS", "SEITLICH", "PROFIL"), "LATERAL"),
    **dict.fromkeys(("OBL", "OBLIQUES", "OBLICUA", "OBLIQUA"), "OBLIQUE"),
    **dict.fromkeys(("DECUB", "DECUBITO"), "DECUBITUS"),
    "SWIMMER": "SWIMMERS",
}
# A film of a patient in bed, or from a mobile unit, is AP unless it says otherwise.
_BEDSIDE = {
    *("SUPINE", "RECUMBENT", "LYING", "SEMIERECT", "SEMIUPRIGHT", "PORTABLE", "PORT", "PCXR"),
    *("MOBILE", "BEDSIDE", "BED", "LIEGEND", "LIEGEN", "BETT", "BETTLUNGE", "LIT", "COUCHE"),
    *("PORTATIL", "SUPINO", "LETTO"),
}
_SAYS_NOTHING = {"NA", "N", "A", "NAN", "NONE", "NULL", "UNKNOWN", "UNK", "CHEST", "THORAX"}


def stated_view(text: str) -> str:
    """Reads a field that is meant for the view, such as ViewPosition.

    Returns:
        One of `FRONTAL_VIEWS` or `OTHER_VIEWS`; empty if the field is blank; or else `UNCLEAR`.
    """
    words = _words(text)
    if words <= _SAYS_NOTHING:
        return ""
    if words == {"L"}:
        return "LATERAL"
    is_several = bool(words & {*FRONTAL_VIEWS}) and bool(words & _LATERALS)
    view = described_view(text)
    return UNCLEAR if not view or (is_several and view in FRONTAL_VIEWS) else view


def described_view(text: str) -> str:
    """Reads free text that describes one film or series, and is empty if it names no view.

    "PA and lateral" says nothing of which of the two a film is. "AP and lateral" gives AP, since
    neither of those is PA.
    """
    words = _words(text)
    others = [view for view in OTHER_VIEWS if view in words]
    frontal = [view for view in FRONTAL_VIEWS if view in words]
    if others and others[0] not in _LATERALS:
        return others[0]
    if len(frontal) > 1:
        return UNCLEAR
    if frontal:
        return "" if others and frontal == ["PA"] else frontal[0]
    if others and "FRONTAL" not in words:
        return others[0]
    return "AP" if words & _BEDSIDE else ""


def ordered_view(text: str) -> str:
    """Reads free text that describes a whole study, whose other views this film need not be."""
    view = described_view(text)
    return UNCLEAR if view in OTHER_VIEWS else view


def settle(
    stated: Iterable[str], described: Iterable[str] = (), ordered: Iterable[str] = ()
) -> str:
    """Settles one view from those that several fields give.

    Args:
        stated: from `stated_view`. If these disagree, the view is not PA.
        described: from `described_view`. They serve where nothing is stated, and may add that a
            frontal film is oblique or decubitus.
        ordered: from `ordered_view`. They serve where nothing else does.
    """
    stated, described = [view for view in stated if view], [view for view in described if view]
    turned = [view for view in described if view in OTHER_VIEWS and view not in _LATERALS]
    if others := [view for view in (*stated, *turned) if view in OTHER_VIEWS]:
        return others[0]
    if frontal := {view for view in stated if view in FRONTAL_VIEWS}:
        return frontal.pop() if len(frontal) == 1 else UNCLEAR
    for views in (described, [view for view in ordered if view]):
        if not_pa := [view for view in views if view != "PA"]:
            return not_pa[0]
        if views and not stated:
            return "PA"
    return UNCLEAR if stated else ""


def with_listed(own: str, listed: str) -> str:
    """Combines a file's `own` view with the one that a table lists. It is PA only if both allow."""
    if own in ("", "PA", UNCLEAR):
        return listed if listed not in ("", UNCLEAR) else own or listed
    return listed if listed in OTHER_VIEWS and own == "AP" else own


def is_comparable(view: str) -> bool:
    """Whether a film's CTR may be compared with 0.50: it is PA, or nothing states its view."""
    return view in ("PA", "")


def _words(text: str) -> set[str]:
    text = unicodedata.normalize("NFKD", text).upper().replace("_", " ")
    text = "".join(letter for letter in text if not unicodedata.combining(letter))
    text = re.sub(r"(CHEST|THORAX|CXR)", r" CHEST ", text)
    text = re.sub(r"\bSEMI[ -]+", "SEMI", text)
    text = re.sub(
        r"\bDECUBITO? (SUPINO|DORSAL)|\bDECUBITUS DORSAL|\bDORSAL DECUB\w*", "SUPINE", text
    )
    # A.P., A-P, antero-posterior and anterior posterior.
    text = re.sub(
        r"\b([AP])(?:\. ?|[/-]|[A-Z]+ERI?OR?[ -]?)([AP])(?:[A-Z]+ERIOR\w*)?\b", r"\1\2", text
    )
    text = re.sub(r"\bPORT[ -]?A[ -]?CATH\w*", "", text)
    return {_SYNONYMS.get(word, word) for word in re.findall(r"[^\W\d]+", text)}
