"""Decides, without decoding a file, whether it is to be skipped, and whose film it is."""

import os
from typing import Any, NamedTuple

from jcxr.inference.flagging import view_flags
from jcxr.io.reader import is_dicom
from jcxr.io.views import merge_listed_view
from jcxr.workflows.predict.inputs import Listed

_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".htm", ".hl7")


class Screened(NamedTuple):
    """Holds what is known of a file before it is decoded.

    Attributes:
        reason: why it is no frontal chest film, or else empty.
        study: the fields of `StudyFacts` that are known.
    """

    reason: str
    view: str
    study: dict[str, Any]


def screen(file: str, listed: Listed) -> Screened:
    """Reads a file's header, if it has one, and adds what a table says of it."""
    reason, view, study = "", "", {}
    if is_dicom(file):
        from jcxr.io.dicom import screening  # Other films need not wait for pydicom.

        reason, view, facts = screening.screen(file)
        study = {key: value for key, value in facts._asdict().items() if value}
    elif os.path.splitext(file)[1].lower() in _DOCUMENTS:
        reason = "This is a document."
    if listed.patient:
        study["listed_patient"] = listed.patient
    view = merge_listed_view(view, listed.view)
    return Screened(reason or "".join(view_flags(view)), view, study)
