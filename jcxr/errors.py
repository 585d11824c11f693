"""Failures that a user can act on. The command line prints them with no traceback."""

import difflib
from collections.abc import Iterable, Sequence


class JcxrError(Exception):
    """A job could not go on. The message says why, and what to do."""


class InputError(JcxrError):
    """A file, flag or config value is wrong. The message names it, and the fix."""


class Interrupted(KeyboardInterrupt):
    """A job stopped on a signal. Training saves first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(wrong: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A sentence that names the likeliest of `choices`; or else `otherwise`, or all of them."""
    choices = list(choices)
    if close := difflib.get_close_matches(wrong, choices, n=1):
        return f"Did you mean {close[0]}?"
    return otherwise or f"Choose from: {', '.join(choices)}."


def bullets(lines: Sequence[str], limit: int = 10) -> str:
    """The first of `lines` as an indented list, to follow a colon."""
    more = [f"and {len(lines) - limit} more"] if len(lines) > limit else []
    return "".join(f"\n  - {line}" for line in [*lines[:limit], *more])


def refuse_faults(faults: Sequence[str]) -> None:
    """Stops a job whose input has any fault."""
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        raise InputError(
            f"The data has {len(faults)} faults (`jcxr check DIR` lists them all):{bullets(faults)}"
        )


def refuse_repeats(words: Sequence[str], where: str) -> None:
    if twice := [word for word in words if words.count(word) > 1]:
        raise InputError(f"{twice[0]} is given twice {where}. Give it once.")
