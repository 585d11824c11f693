"""Guards a run folder, which belongs to one config, one data set and one job at a time."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.cache import clear_cache
from jcxr.data.case import SplitRule
from jcxr.data.film_labels import Head
from jcxr.errors import InputError, bullets
from jcxr.imaging.structures import Structures
from jcxr.io.files import write_text
from jcxr.io.formats import RUN
from jcxr.io.output_folder import STATE_FOLDER, OutputFolder, held_by_first_process
from jcxr.io.own_folders import RUN_MARKER
from jcxr.model_files.locations import CHECKPOINTS, NAME_IN_RUN
from jcxr.models.network import Network
from jcxr.training.checkpoints import kept_steps
from jcxr.workflows.evaluate import film_records, scoring
from jcxr.workflows.evaluate.film_records import FilmRecord
from jcxr.workflows.train.migrations import read_run_record, without_added_keys

CACHE = "cache"

_OUTPUTS = (NAME_IN_RUN, *scoring.OUTPUTS)
# These change no weight, so a resumed run may set them anew.
_FREE_KEYS = ("train.log_every", "train.checkpoint_seconds", "train.profile_steps")


def claim(workdir: Path) -> contextlib.AbstractContextManager[OutputFolder]:
    """Holds `workdir`, which must be new or a run's, and clears its cache once it is finished."""
    return held_by_first_process(workdir, _take)


def _take(out: OutputFolder, held: contextlib.ExitStack) -> None:
    is_run = any((out.path / name).exists() for name in (RUN_MARKER, RUN.file))
    if not is_run and holds_work(out.path):
        raise InputError(f"{out.path} exists and is not a run folder. Choose a new --workdir.")
    held.enter_context(out.claimed())
    held.callback(_clear_cache_if_finished, out.path)
    (out.path / RUN_MARKER).touch()
    if not out.has_ledger:
        out.adopt(_OUTPUTS, known=False)
    out.require_replaceable(_OUTPUTS)


def _clear_cache_if_finished(workdir: Path) -> None:
    if (workdir / scoring.REPORT).exists():
        clear_cache(workdir / CACHE)


def holds_work(folder: Path) -> bool:
    """Says whether `folder` holds more than a job's own log, which may be sent there first."""
    if not folder.is_dir():
        return folder.exists()
    names = [
        path.name for path in folder.iterdir() if path.name not in (STATE_FOLDER, "lost+found")
    ]
    return any(not name.endswith((".log", ".out", ".err", ".part")) for name in names)


def deciding_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that decide the weights, in a form whose digest is stable."""
    return without_added_keys({k: v for k, v in settings.items() if k not in _FREE_KEYS})


def added_settings(workdir: Path) -> dict[str, str]:
    """Returns the overrides that keep a run as it began, for config keys that are younger."""
    record = read_run_record(workdir)
    return {key: str(value) for key, value in record.added_settings.items()} if record else {}


def resumed_settings(workdir: Path) -> dict[str, Any]:
    """Returns the settings that the run began with, if it has a checkpoint to go on from."""
    record = read_run_record(workdir)
    return record.settings if record and kept_steps(workdir / CHECKPOINTS) else {}


def check_settings(workdir: Path, settings: Mapping[str, Any]) -> None:
    """Refuses settings other than those that the run began with."""
    _refuse(workdir, "other settings", changed_settings(workdir, settings))


def changed_settings(workdir: Path, settings: Mapping[str, Any]) -> list[str]:
    """Describes how `settings` differ from those that the run in `workdir`, if any, began with."""
    record = read_run_record(workdir)
    if record is None:
        return []
    current = json.loads(json.dumps(settings))
    return [
        f"{key} was {old}, and is now {current.get(key)}"
        for key, old in record.settings.items()
        if current.get(key) != old and key not in _FREE_KEYS
    ]


def as_begun(
    workdir: Path, structures: Structures, rule: SplitRule
) -> tuple[Structures, SplitRule]:
    """Returns the kinds of structure and the split rule that the run began with, if it has.

    Raises:
        InputError: if a structure's kind has changed.
    """
    record = read_run_record(workdir)
    if record is None:
        return structures, rule
    _refuse(workdir, "other data", changed_kinds(workdir, structures))
    return record.with_its_kinds(structures), rule._replace(version=record.split_version)


def recorded_heads(workdir: Path) -> tuple[Head, ...]:
    """Returns the heads that the run began with, whose classes a corrected test film leaves be."""
    record = read_run_record(workdir)
    return record.heads if record else ()


def changed_kinds(workdir: Path, structures: Structures) -> list[str]:
    """Describes how the kinds of `structures` differ from those that the run recorded, if any."""
    record = read_run_record(workdir)
    if record is None or record.lesions is None:
        return []
    changed = set(record.lesions) ^ set(structures.lesions)
    return [f"the kind of {name} changed" for name in structures.names if name in changed]


def recorded_splits(workdir: Path) -> dict[str, str]:
    """Returns the split of each case by id, if the run has begun."""
    return {record.id: record.split for record in film_records.read_records(workdir)}


def changed_films(workdir: Path, records: Sequence[FilmRecord]) -> list[str]:
    """Describes how the data differs from what the run in `workdir`, if any, began with.

    The masks of test films may be corrected, since no weight depends on them.
    """
    if not RUN.is_at(workdir):
        return []
    old = {record.id: record for record in film_records.read_records(workdir)}
    current = {record.id: record for record in records}
    changes = [f"{name} is gone" for name in old if name not in current]
    changes += [f"{name} is new" for name in current if name not in old]
    for name in filter(current.__contains__, old):
        was, record = old[name], current[name]
        if was.split != record.split:
            changes.append(f"the split of {was.id} changed from {was.split} to {record.split}")
        if was.film != record.film:
            changes.append(f"the film of {was.id} changed")
        if was.masks != record.masks and was.split != "test":
            changes.append(f"the masks or labels of {was.id} changed")
    return changes


def record(
    workdir: Path,
    settings: Mapping[str, Any],
    network: Network,
    rule: SplitRule,
    own: Sequence[FilmRecord],
    inherited: Sequence[FilmRecord],
) -> list[FilmRecord]:
    """Records a run, or refuses data other than what it began with.

    Returns:
        All that its ancestors learned from. Their folders may have gone since it began.
    """
    _refuse(workdir, "other data", changed_films(workdir, own))
    inherited = [*film_records.read_records(workdir, film_records.INHERITED), *inherited]
    inherited = list(dict.fromkeys(record for record in inherited if record.learned))
    write_text(workdir / film_records.OWN, film_records.format_records(own))
    if inherited:
        write_text(workdir / film_records.INHERITED, film_records.format_records(inherited))
    if not RUN.is_at(workdir):
        facts = {
            "lesions": network.structures.lesions,
            "split_version": rule.version,
            "heads": [dataclasses.asdict(head) for head in network.heads],
        }
        RUN.write(workdir, {"settings": dict(settings), **facts})
    return inherited


def _refuse(workdir: Path, what: str, changes: Sequence[str]) -> None:
    if changes:
        raise InputError(
            f"{workdir} holds a run with {what}. Choose a new --workdir, or undo this:"
            + bullets(changes)
        )
