"""The text by which a table or a header names a patient."""

import re

from jcxr.io.files import digest_of
from jcxr.io.tables import plain_name

_NOBODY = (
    "anon|anonym|anonymous|anonymi[sz]ed|anonymisiert|anonyme|deidentified|deid|unknown|unk|"
    "removed|redacted|deleted|hidden|masked|dummy|default|none|null|not?|"
    "available|applicable|provided|specified|value|missing|empty"
)
_PLACEHOLDER = re.compile(f"nan?|xxx+|({_NOBODY}|patient|subject|name|id)*")


def is_placeholder(name: str) -> bool:
    """Whether `name` is blank, or is a word that stands for nobody, as `ANONYMOUS` and `n/a` do."""
    return bool(_PLACEHOLDER.fullmatch(plain_name(name)[:64]))


def name_digest(name: str) -> str:
    """Returns what is stored in place of a patient's name. Letter case does not matter."""
    return digest_of(("patient", name.casefold()))
