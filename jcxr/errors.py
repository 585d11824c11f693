"""Failures that a user can act on. The command line prints them with no traceback."""

import difflib
from collections.abc import Iterable, Sequence


class JcxrError(Exception):
    """Says why a job could not go on, and what to do."""


class InputError(JcxrError):
    """Names the file, argument or config value that is wrong, and the fix."""


class Interrupted(KeyboardInterrupt):
    """Says that a job stopped on a signal. Training saves a checkpoint first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(wrong: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Returns a sentence that names the choice most like `wrong`.

    If none is close, the sentence is `otherwise`, or else a list of all the choices.
    """
    choices = list(choices)
    if close := difflib.get_close_matches(wrong, choices, n=1):
        return f"Did you mean {close[0]}?"
    return otherwise or f"Choose from: {', '.join(choices)}."


def bullets(lines: Sequence[str], limit: int = 10) -> str:
    """Formats up to `limit` of `lines` as an indented list, to follow a colon."""
    shown = list(lines[:limit])
    if len(lines) > limit:
        shown.append(f"and {len(lines) - limit} more")
    return "".join(f"\n  - {line}" for line in shown)


def refuse_faults(faults: Sequence[str]) -> None:
    """Raises an `InputError` that lists `faults`, if there are any."""
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        raise InputError(
            f"The data has {len(faults)} faults (`jcxr check DIR` lists them all):{bullets(faults)}"
        )


def refuse_repeats(words: Sequence[str], where: str) -> None:
    """Raises an `InputError` if any of `words` is given twice. `where` says in what place."""
    if repeated := [word for word in words if words.count(word) > 1]:
        raise InputError(f"{repeated[0]} is given twice {where}. Give it once.")
