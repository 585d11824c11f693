"""A run folder belongs to one config, one data set and one job at a time."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.cache import clear_cache
from jcxr.data.case import SplitRule
from jcxr.errors import InputError, bullets
from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.imaging.structures import Structures
from jcxr.io.files import write_text
from jcxr.io.formats import RUN
from jcxr.io.output_folder import STATE, OutputFolder
from jcxr.io.own_folders import RUN_MARKER
from jcxr.model_files.locations import NAME_IN_RUN
from jcxr.runtime import cluster
from jcxr.workflows.evaluate import film_records, scoring
from jcxr.workflows.evaluate.film_records import FilmRecord

CACHE = "cache"

_OUTPUTS = (NAME_IN_RUN, *scoring.OUTPUTS)
# These change no weight, so a resumed run may set them anew.
_FREE_KEYS = ("train.log_every", "train.checkpoint_seconds", "train.profile_steps")
# How a run was trained if its record lacks one of these keys.
_IMPLIED = {
    "optimiser.name": "adam",
    "train.edge_weight": 0.0,
    "train.max_repeats": 1,
    "data.trim_borders": False,
    "augment.clutter": 0.0,
    "augment.decoys": 0.0,
    "predict.average_flips": False,
    "predict.shape_model": False,
    "encoder_weights": "imagenet",
    "structures": "",
    "kinds": "",
    "lung_model": "",
    "bone_model": "bones",
    "data.steps": "none",
    "data.margin": 0.08,
    "data.square": False,
    "train.prior": 0.0,
    "train.patience": 0,
    "predict.opening": 0,
}


@contextlib.contextmanager
def claim(workdir: Path) -> Iterator[OutputFolder]:
    """Holds `workdir`, which only the first process may write to."""
    out = OutputFolder(workdir)
    with contextlib.ExitStack() as held:
        cluster.on_first(_take, out, held)
        yield out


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
    if (workdir / "report.html").exists():
        clear_cache(workdir / CACHE)


def holds_work(folder: Path) -> bool:
    """Whether `folder` holds more than a job's own output, which may be sent there first."""
    if not folder.is_dir():
        return folder.exists()
    names = [path.name for path in folder.iterdir() if path.name not in (STATE, "lost+found")]
    return any(not name.endswith((".log", ".out", ".err", ".part")) for name in names)


def deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide the weights, in a form that younger keys leave as it is."""
    absent = _IMPLIED | {key: settings[key] for key in _FREE_KEYS}
    return {key: value for key, value in settings.items() if absent.get(key) != value}


def implied_settings(workdir: Path) -> dict[str, str]:
    """Flags that keep a run as it began, for config keys that are younger than it is."""
    recorded = _settings(workdir)
    return {key: str(value) for key, value in _IMPLIED.items() if recorded and key not in recorded}


def check_settings(workdir: Path, settings: Mapping[str, Any]) -> None:
    """Refuses settings other than those that the run began with."""
    _refuse(workdir, "other settings", changed_settings(workdir, settings))


def changed_settings(workdir: Path, settings: Mapping[str, Any]) -> list[str]:
    """Describes how `settings` differ from those that the run in `workdir`, if any, began with."""
    if not (recorded := _settings(workdir)):
        return []
    now = json.loads(json.dumps(settings))
    return [
        f"{key} was {old}, and is now {now.get(key)}"
        for key, old in (_IMPLIED | recorded).items()
        if now.get(key) != old and key not in _FREE_KEYS
    ]


def as_begun(
    workdir: Path, structures: Structures, rule: SplitRule
) -> tuple[Structures, SplitRule]:
    """Returns the kinds of structure and the split rule that the run began with, if it has.

    Raises:
        InputError: if a structure's kind has changed.
    """
    if not (record := RUN.read(workdir)):
        return structures, rule
    if record["format"] == 1:
        lesions = lesions_of_version_4(structures.names)
        return Structures(structures.names, lesions), rule._replace(version=1)
    _refuse(workdir, "other data", changed_kinds(workdir, structures))
    return structures, rule._replace(version=record["split_version"])


def changed_kinds(workdir: Path, structures: Structures) -> list[str]:
    """Describes how the kinds of `structures` differ from those that the run recorded, if any."""
    changed = {*RUN.read(workdir).get("lesions", structures.lesions)} ^ {*structures.lesions}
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
    old, now = ({r.id: r for r in some} for some in (film_records.read_records(workdir), records))
    changes = [f"{name} is gone" for name in old if name not in now]
    changes += [f"{name} is new" for name in now if name not in old]
    for was, record in ((old[name], now[name]) for name in old if name in now):
        if was.split != record.split:
            changes.append(f"the split of {was.id} changed from {was.split} to {record.split}")
        if was.film != record.film:
            changes.append(f"the film of {was.id} changed")
        if was.masks != record.masks and was.split != "test":
            changes.append(f"the masks of {was.id} changed")
    return changes


def record(
    workdir: Path,
    settings: Mapping[str, Any],
    structures: Structures,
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
        facts = {"lesions": structures.lesions, "split_version": rule.version}
        RUN.write(workdir, {"settings": dict(settings), **facts})
    return inherited


def _settings(workdir: Path) -> dict[str, Any]:
    return RUN.read(workdir).get("settings", {})


def _refuse(workdir: Path, what: str, changes: Sequence[str]) -> None:
    if changes:
        raise InputError(
            f"{workdir} holds a run with {what}. Choose a new --workdir, or undo this:"
            + bullets(changes)
        )
