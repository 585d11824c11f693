"""Reads a film's view from every element of a header that may give it."""

from collections.abc import Iterator

import pydicom

from jcxr.io import views
from jcxr.io.dicom.facts import orientation, text_of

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

_OF_THE_FILM = ("SeriesDescription", "AcquisitionDeviceProcessingDescription")
_OF_THE_STUDY = (
    *("ProtocolName", "ImageComments", "PerformedProcedureStepDescription"),
    *("StudyDescription", "RequestedProcedureDescription"),
)
_STUDY_CODES = (
    *("PerformedProtocolCodeSequence", "ProcedureCodeSequence", "RequestedProcedureCodeSequence"),
)


def read_view(header: pydicom.Dataset) -> str:
    """Returns a word from the fixed lists in `jcxr.io.views`, or nothing if no element says."""
    coded = _code_words(header, "ViewCodeSequence")
    stated = [views.stated_view(text) for text in (text_of(header, "ViewPosition"), *coded)]
    described = [views.described_view(text_of(header, key)) for key in _OF_THE_FILM]
    if orientation(header)[:1] in (["A"], ["P"]):  # Its rows run from front to back.
        described.append("LATERAL")
    texts = [text_of(header, key) for key in _OF_THE_STUDY]
    texts += [text for key in _STUDY_CODES for text in _code_words(header, key)]
    ordered = [views.ordered_view(text) for text in texts]
    view = views.settle(stated, described, ordered)

    posture = views.described_view(" ".join(_code_words(header, "PatientOrientationCodeSequence")))
    if posture in views.OTHER_VIEWS:
        return posture
    is_supine = posture == "AP" or text_of(header, "PatientPosition") in ("HFS", "FFS")
    return view or ("AP" if is_supine else "")


def _code_words(header: pydicom.Dataset, key: str) -> Iterator[str]:
    """Yields the word for each code of a sequence and for its modifiers, or else its meaning."""
    for item in header.get(key) or ():
        code = text_of(item, "CodeValue")
        yield _WORD_OF_CODE.get(code) or text_of(item, "CodeMeaning") or (code and views.UNCLEAR)
        yield from _code_words(item, "PatientOrientationModifierCodeSequence")
