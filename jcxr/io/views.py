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
LATERAL_VIEWS = {"LL", "RL", "LATERAL"}
# A view that is stated, and is not understood. Unlike an empty one, it never counts as PA.
UNCLEAR = "UNCLEAR"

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
_UNINFORMATIVE = {"NA", "N", "A", "NAN", "NONE", "NULL", "UNKNOWN", "UNK", "CHEST", "THORAX"}


def stated_view(text: str) -> str:
    """Reads a field that is meant for the view, such as ViewPosition.

    Returns:
        One of `FRONTAL_VIEWS` or `OTHER_VIEWS`; empty if the field is blank; or else `UNCLEAR`.
    """
    words = _words(text)
    if words <= _UNINFORMATIVE:
        return ""
    if words == {"L"}:
        return "LATERAL"
    names_both = bool(words & set(FRONTAL_VIEWS)) and bool(words & LATERAL_VIEWS)
    view = described_view(text)
    if not view or (names_both and view in FRONTAL_VIEWS):
        return UNCLEAR
    return view


def described_view(text: str) -> str:
    """Reads the view from free text about one film or series, such as SeriesDescription.

    "PA and lateral" says nothing of which of the two a film is. "AP and lateral" gives AP, since
    neither of those is PA.

    Returns:
        One of `FRONTAL_VIEWS` or `OTHER_VIEWS`; `UNCLEAR` if it names both PA and AP; or else an
        empty string.
    """
    words = _words(text)
    others = [view for view in OTHER_VIEWS if view in words]
    frontal = [view for view in FRONTAL_VIEWS if view in words]
    if others and others[0] not in LATERAL_VIEWS:
        return others[0]
    if len(frontal) > 1:
        return UNCLEAR
    if frontal:
        return "" if others and frontal == ["PA"] else frontal[0]
    if others and "FRONTAL" not in words:
        return others[0]
    return "AP" if words & _BEDSIDE else ""


def study_view(text: str) -> str:
    """Reads the view from free text about a whole study, such as the order for it.

    A view that is not frontal gives `UNCLEAR`, since it may be that of another of its films.
    """
    view = described_view(text)
    return UNCLEAR if view in OTHER_VIEWS else view


def resolve_view(
    stated: Iterable[str], described: Iterable[str] = (), ordered: Iterable[str] = ()
) -> str:
    """Combines the views that several fields give into one.

    Args:
        stated: from `stated_view`. If these disagree, the view is not PA.
        described: from `described_view`. They serve where nothing is stated, and may add that a
            frontal film is oblique or decubitus.
        ordered: from `study_view`. They serve where nothing else does.

    Returns:
        One of `FRONTAL_VIEWS` or `OTHER_VIEWS`; `UNCLEAR`; or an empty string if no field says.
    """
    stated = [view for view in stated if view]
    described = [view for view in described if view]
    ordered = [view for view in ordered if view]

    angled = [view for view in described if view in OTHER_VIEWS and view not in LATERAL_VIEWS]
    non_frontal = [view for view in stated + angled if view in OTHER_VIEWS]
    if non_frontal:
        return non_frontal[0]

    frontal = {view for view in stated if view in FRONTAL_VIEWS}
    if frontal:
        return frontal.pop() if len(frontal) == 1 else UNCLEAR

    for fallback in (described, ordered):
        not_pa = [view for view in fallback if view != "PA"]
        if not_pa:
            return not_pa[0]
        if fallback and not stated:  # Free text cannot make PA of a stated view that is unclear.
            return "PA"
    return UNCLEAR if stated else ""


def merge_listed_view(own: str, listed: str) -> str:
    """Combines a file's `own` view with the one that a table lists. It is PA only if both allow."""
    if listed in ("", UNCLEAR):
        return own or listed
    if own in ("", "PA", UNCLEAR):
        return listed
    if own == "AP" and listed in OTHER_VIEWS:
        return listed
    return own


def is_pa_or_unstated(view: str) -> bool:
    """Tells whether a film's CTR may be compared with 0.50: its view is PA, or is not stated."""
    return view in ("PA", "")


def comparable_view(view: str) -> str:
    """Returns "PA" or "AP", within each of which CTRs may be compared, or else an empty string."""
    return "PA" if is_pa_or_unstated(view) else "AP" if view == "AP" else ""


def _words(text: str) -> set[str]:
    """Splits `text` into upper-case words without accents, with one spelling for each view."""
    text = unicodedata.normalize("NFKD", text).upper().replace("_", " ")
    text = "".join(letter for letter in text if not unicodedata.combining(letter))
    text = re.sub(r"(CHEST|THORAX|CXR)", r" CHEST ", text)
    text = re.sub(r"\bSEMI[ -]+", "SEMI", text)
    # Dorsal decubitus is lying on the back, and is not a decubitus view.
    text = re.sub(
        r"\bDECUBITO? (SUPINO|DORSAL)|\bDECUBITUS DORSAL|\bDORSAL DECUB\w*", "SUPINE", text
    )
    # A.P., A-P, antero-posterior and anterior posterior.
    text = re.sub(
        r"\b([AP])(?:\. ?|[/-]|[A-Z]+ERI?OR?[ -]?)([AP])(?:[A-Z]+ERIOR\w*)?\b", r"\1\2", text
    )
    # A port-a-cath is a device, and does not mean that the film is portable.
    text = re.sub(r"\bPORT[ -]?A[ -]?CATH\w*", "", text)
    return {_SYNONYMS.get(word, word) for word in re.findall(r"[^\W\d]+", text)}
