"""Records each film that a batch has finished, so that it can go on after any interruption.

Each shard has a journal of its own. The first line names the job: its model and its flags.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.io.files import write_text

# The key under which a row holds what is no cell of `results.csv`:
#   film, model: digests of its pixels and of the model.
#   shape, spacing, spacing_source, tilt, negative: what it takes to measure its masks again.
#   patient, traits, study, day, listed_patient: see `screening`.
#   review: a digest of the state of its review when its files were written.
#   drawn_review: the `time` of the revision that they show, if any.
#   spooled: see `mask_spool`.
#   taken_in, shown_review: the `files` and `time` of the revision that lies over it, if one does.
FACTS = "facts"

_PATTERN = ".journal*.jsonl"


class JournalEntry(NamedTuple):
    """Holds one film's result, as a line of a journal.

    Attributes:
        stamp: changes if the film, the model or an option does.
        row: of `results.csv`, as the model has it.
        outputs: its files, relative to the output folder.
        picture: its overlay, if the report is to show one.
        film: a digest of its pixels. Entries of version 1 have none.
    """

    stamp: str
    row: dict[str, Any]
    outputs: list[str]
    picture: str | None = None
    film: str = ""


def paths(out: Path) -> list[Path]:
    """Lists the journals of a results folder."""
    return list(out.glob(_PATTERN))


def entries(out: Path) -> Iterator[JournalEntry]:
    """Yields the entries of all the journals, whatever their job."""
    for path in paths(out):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # It may be cut short.
                    if isinstance(fields := json.loads(line), list):
                        yield JournalEntry(*fields)


def has_outputs(out: Path, entry: JournalEntry) -> bool:
    """Says whether all the files of `entry` are there, and none is empty."""
    try:
        return all(os.path.getsize(out / name) for name in entry.outputs)
    except OSError:
        return False


@contextlib.contextmanager
def recording(
    out: Path, job: str, shard: str, kept: Iterable[JournalEntry]
) -> Iterator[Callable[[JournalEntry], None]]:
    """Starts the journal afresh from `kept`, and yields a function that adds to it.

    Journals of another job are deleted, since their masks are about to be replaced.

    Args:
        job: a digest of the model and the flags.
        shard: this job's part of the batch, such as "0-of-8". It is empty for a whole batch.
    """
    own = out / _PATTERN.replace("*", f"-{shard}" if shard else "")
    heading = json.dumps(job) + "\n"
    write_text(own, heading + "".join(json.dumps(entry) + "\n" for entry in kept))
    for path in set(paths(out)) - {own}:
        with contextlib.suppress(FileNotFoundError), path.open(errors="replace") as lines:
            if not shard or lines.readline() != heading:
                path.unlink()
    with own.open("a") as file:

        def append(entry: JournalEntry) -> None:
            file.write(json.dumps(entry) + "\n")
            file.flush()

        yield append
