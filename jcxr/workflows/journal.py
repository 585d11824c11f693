"""What a batch has finished, a line for each film, so that it can go on after any interruption.

Each shard has a journal of its own. The first line names the job: its model and its flags.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.io.files import write_text

_ALL = ".journal*.jsonl"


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


def finished(out: Path, stamp: Callable[[str], str]) -> Iterator[Entry]:
    """The entries that still hold. `stamp` gives what an id's would be now."""
    for path in out.glob(_ALL):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
            for line in lines:
                # A line may be cut short, and a file gone.
                with contextlib.suppress(ValueError, TypeError, OSError):
                    entry = Entry(*json.loads(line))
                    sizes = (os.path.getsize(out / name) for name in entry.outputs)
                    if entry.stamp == stamp(entry.row["id"]) and all(sizes):
                        yield entry


@contextlib.contextmanager
def recording(
    out: Path, job: str, shard: object, kept: Iterable[Entry]
) -> Iterator[Callable[[Entry], None]]:
    """Starts the journal afresh from `kept`, and yields a function that adds to it.

    Journals of another job go, since their masks are about to be replaced.
    """
    own = out / _ALL.replace("*", f"-{shard}" if shard else "")
    heading = json.dumps(job) + "\n"
    write_text(own, heading + "".join(json.dumps(entry) + "\n" for entry in kept))
    for path in set(out.glob(_ALL)) - {own}:
        with contextlib.suppress(FileNotFoundError), path.open(errors="replace") as lines:
            if not shard or lines.readline() != heading:
                path.unlink()
    with own.open("a") as file:
        yield lambda entry: print(json.dumps(entry), file=file, flush=True)
