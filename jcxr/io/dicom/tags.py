"""Reads the header values that a user asks for by name.

Nothing else brings a header's free text into jcxr's tables.
"""

import re
from collections.abc import Sequence

from pydicom import datadict
from pydicom.multival import MultiValue

from jcxr.errors import InputError, suggest
from jcxr.io.dicom.reader import open_dicom

_BINARY_VR_PREFIXES = ("O", "SQ", "UN")  # Elements of these kinds hold no text to show.


def resolve_keywords(names: Sequence[str]) -> list[str]:
    """Returns DICOM's own spelling of each of `names` once, whatever their case and spacing.

    Raises:
        InputError: if one is not the keyword of a text or number element.
    """
    known = {
        keyword.lower(): keyword
        for keyword, tag in datadict.keyword_dict.items()
        if keyword and not datadict.dictionary_VR(tag).startswith(_BINARY_VR_PREFIXES)
    }
    found = []
    for name in names:
        plain = re.sub("[^a-z0-9]", "", name.lower())
        if plain not in known:
            advice = suggest(name, known.values(), "Give a keyword such as AccessionNumber.")
            raise InputError(f"DICOM has no text or number called {name}. {advice}")
        found.append(known[plain])
    return list(dict.fromkeys(found))


def read_tags(path: str, names: Sequence[str]) -> dict[str, str]:
    """Reads the elements with the keywords `names` as text, and leaves out missing ones.

    Several values of one element are joined by backslashes, as in the file.
    """
    texts = {}
    with open_dicom(path) as header:
        for name in names:
            value = header.get(name)
            if isinstance(value, MultiValue):
                texts[name] = "\\".join(map(str, value))
            elif value is not None:
                texts[name] = str(value)
    return texts
