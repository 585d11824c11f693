"""What a batch has finished, a line for each film, so that it can go on after any interruption."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.io.files import write_text

_NAME = ".journal.jsonl"


class Entry(NamedTuple):
    """One film's result.

    Attributes:
        stamp: changes if the film, the model or an option does.
        row: of `results.csv`.
        outputs: its files, relative to the output folder.
        picture: its overlay, if the report is to show one.
    """

    stamp: str
    row: dict[str, Any]
    outputs: list[str]
    picture: str | None = None


def finished(out: Path, stamp: Callable[[str], str]) -> dict[str, Entry]:
    """The entries that still hold, by id. `stamp` gives what an id's stamp would be now."""
    entries = {}
    with contextlib.suppress(FileNotFoundError), (out / _NAME).open("rb") as lines:
        for line in lines:
            # A line may be cut short, and a file gone.
            with contextlib.suppress(ValueError, TypeError, OSError):
                entry = Entry(*json.loads(line))
                whole = all(os.path.getsize(out / name) for name in entry.outputs)
                if whole and entry.stamp == stamp(entry.row["id"]):
                    entries[entry.row["id"]] = entry
    return entries


@contextlib.contextmanager
def recording(out: Path, kept: Iterable[Entry]) -> Iterator[Callable[[Entry], None]]:
    """Starts the journal afresh from `kept`, and yields a function that adds to it."""
    write_text(out / _NAME, "".join(json.dumps(entry) + "\n" for entry in kept))
    with (out / _NAME).open("a") as file:
        yield lambda entry: print(json.dumps(entry), file=file, flush=True)
