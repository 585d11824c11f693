"""Reads a film's view from every element of a header that may give it."""

from collections.abc import Iterator

import pydicom

from jcxr.io import views
from jcxr.io.dicom.elements import orientation, text_of

# SNOMED CT's codes, and the SNOMED RT codes that they replaced (PS3.16, CID 4010, 19 and 20).
_CODES = {
    "PA": "272479007 R-10214 R-40888",
    "AP": "399348003 R-10206",
    "FRONTAL": "399033003 R-10202",
    "LATERAL": "399067008 R-102CD 399352003 R-10228 399260004 R-10224",
    "LL": "399173006 R-10236",
    "RL": "399198007 R-10232",
    "LAO": "399135007 R-10220",
    "RAO": "399356000 R-10218 R-40985",
    "LPO": "399006002 R-10212",
    "RPO": "399038007 R-10210",
    "OBLIQUE": "399182000 R-102C1 399312000 R-10208 399059000 R-10216 399160007 R-10204 "
    "399184004 R-10238 399236003 R-10234 260427002 R-40783 260426006 R-40782",
    "DECUBITUS": "32185000 F-10318 102536004 F-10319 102535000 F-10317",
    "LORDOTIC": "260450008 R-40799",
    "SUPINE": "40199007 F-10340 102538003 F-10450 102539006 F-10460",
}
_WORD_OF_CODE = {code: word for word, codes in _CODES.items() for code in codes.split()}

_FILM_DESCRIPTIONS = ("SeriesDescription", "AcquisitionDeviceProcessingDescription")
_STUDY_DESCRIPTIONS = (
    "ProtocolName",
    "ImageComments",
    "PerformedProcedureStepDescription",
    "StudyDescription",
    "RequestedProcedureDescription",
)
_STUDY_CODES = (
    "PerformedProtocolCodeSequence",
    "ProcedureCodeSequence",
    "RequestedProcedureCodeSequence",
)


def read_view(header: pydicom.Dataset) -> str:
    """Returns the view as a word from `jcxr.io.views`, or an empty string if no element says."""
    view = views.resolve_view(
        _stated_views(header), _described_views(header), _ordered_views(header)
    )
    posture = views.described_view(" ".join(_code_words(header, "PatientOrientationCodeSequence")))
    if posture in views.OTHER_VIEWS:
        return posture
    is_supine = posture == "AP" or text_of(header, "PatientPosition") in ("HFS", "FFS")
    if not view and is_supine:
        return "AP"
    return view


def _stated_views(header: pydicom.Dataset) -> list[str]:
    """Reads the elements that are meant for the view."""
    texts = [text_of(header, "ViewPosition"), *_code_words(header, "ViewCodeSequence")]
    return [views.stated_view(text) for text in texts]


def _described_views(header: pydicom.Dataset) -> list[str]:
    """Reads the elements that describe this film or its series."""
    described = [views.described_view(text_of(header, keyword)) for keyword in _FILM_DESCRIPTIONS]
    if orientation(header)[:1] in (["A"], ["P"]):  # Its rows run from front to back.
        described.append("LATERAL")
    return described


def _ordered_views(header: pydicom.Dataset) -> list[str]:
    """Reads the elements that describe the whole study."""
    texts = [text_of(header, keyword) for keyword in _STUDY_DESCRIPTIONS]
    for keyword in _STUDY_CODES:
        texts += _code_words(header, keyword)
    return [views.study_view(text) for text in texts]


def _code_words(header: pydicom.Dataset, keyword: str) -> Iterator[str]:
    """Yields the word for each code of a sequence and for its modifiers, or else its meaning."""
    for item in header.get(keyword) or ():
        code = text_of(item, "CodeValue")
        fallback = views.UNCLEAR if code else ""
        yield _WORD_OF_CODE.get(code) or text_of(item, "CodeMeaning") or fallback
        yield from _code_words(item, "PatientOrientationModifierCodeSequence")
