"""Header values that a user asks for by name. Nothing else brings free text out of a header."""

import re
from collections.abc import Sequence

from pydicom import datadict
from pydicom.multival import MultiValue

from jcxr.errors import InputError, suggest
from jcxr.io.dicom.reader import opened

_NOT_TEXT = ("O", "SQ", "UN")


def keywords(names: Sequence[str]) -> list[str]:
    """DICOM's own spelling of each of `names`, whatever their case and spacing."""
    known = {
        keyword.lower(): keyword
        for keyword, tag in datadict.keyword_dict.items()
        if keyword and not datadict.dictionary_VR(tag).startswith(_NOT_TEXT)
    }
    found = []
    for name in names:
        if (plain := re.sub("[^a-z0-9]", "", name.lower())) not in known:
            advice = suggest(name, known.values(), "Give a keyword such as AccessionNumber.")
            raise InputError(f"DICOM has no text or number called {name}. {advice}")
        found.append(known[plain])
    return list(dict.fromkeys(found))


def read_tags(path: str, names: Sequence[str]) -> dict[str, str]:
    """Several values of one element are joined by backslashes, as in the file."""
    with opened(path) as header:
        values = {name: header.get(name) for name in names}
        return {
            name: "\\".join(map(str, value if isinstance(value, MultiValue) else [value]))
            for name, value in values.items()
            if value is not None
        }
