"""Recognises placeholders among patients' names and IDs, and hashes the real ones."""

import re

from jcxr.io.files import digest_of
from jcxr.io.tables import normalise_name

_PLACEHOLDER_WORDS = (
    "anon|anonym|anonymous|anonymi[sz]ed|anonymisiert|anonyme|deidentified|deid|unknown|unk|"
    "removed|redacted|deleted|hidden|masked|dummy|default|none|null|not?|"
    "available|applicable|provided|specified|value|missing|empty"
)
_PLACEHOLDER = re.compile(f"nan?|xxx+|({_PLACEHOLDER_WORDS}|patient|subject|name|id)*")


def is_placeholder(name: str) -> bool:
    """Tells whether `name` is blank or stands for nobody, as `ANONYMOUS` and `n/a` do."""
    return bool(_PLACEHOLDER.fullmatch(normalise_name(name)[:64]))


def name_digest(name: str) -> str:
    """Returns what is stored in place of a patient's name. Letter case does not matter."""
    return digest_of(("patient", name.casefold()))
