"""A run folder belongs to one config, one data set and one job at a time."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from jcxr import cluster
from jcxr.data.case import Case
from jcxr.data.survey import Identity
from jcxr.errors import InputError, bullets
from jcxr.io.files import write_text
from jcxr.io.formats import ENSEMBLE, RUN

CACHE = "cache"

_LOCK = ".lock"
_MARKER = ".jcxr-run"  # Claims the folder before there is anything to record.
_DATA = "data.jsonl"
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
def claim(workdir: Path) -> Iterator[None]:
    """Holds `workdir`. The system releases the lock when the process ends, however it ends."""
    lock = filelock.FileLock(workdir / _LOCK)
    try:
        cluster.on_first(_take, workdir, lock)
        yield
    finally:
        # A finished run keeps no copy of the films.
        if lock.is_locked and (workdir / "report.html").exists():
            shutil.rmtree(workdir / CACHE, ignore_errors=True)
        lock.release()


def _take(workdir: Path, lock: filelock.BaseFileLock) -> None:
    ours = any((workdir / name).exists() for name in (_MARKER, RUN.file))
    if not ours and holds_work(workdir):
        raise InputError(f"{workdir} exists and is not a run folder. Choose a new --workdir.")
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another process is training in {workdir}. Wait for it, or choose another --workdir."
        ) from None
    (workdir / _MARKER).touch()


def holds_work(folder: Path) -> bool:
    """A job's own output may be sent to the folder before it starts."""
    if not folder.is_dir():
        return folder.exists()
    names = [path.name for path in folder.iterdir() if path.name not in (_LOCK, "lost+found")]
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
    if not (recorded := _settings(workdir)):
        return
    now = json.loads(json.dumps(settings))
    changes = [
        f"{key} was {old}, and is now {now.get(key)}"
        for key, old in (_IMPLIED | recorded).items()
        if now.get(key) != old and key not in _FREE_KEYS
    ]
    _refuse(workdir, "other settings", changes)


def record(
    workdir: Path,
    settings: Mapping[str, Any],
    cases: Sequence[Case],
    identities: Mapping[str, Identity],
) -> None:
    """Records a new run, or refuses data other than what an old one began with."""
    now = {
        case.id: {
            "split": case.split,
            "patient": case.patient,
            "film": identities[case.id].film,
            "masks": identities[case.id].masks,
        }
        for case in cases
    }
    if not RUN.is_at(workdir):
        record_cases(workdir, now)
        RUN.write(workdir, {"settings": dict(settings)})
        return
    old = recorded_cases(workdir)
    changes = [f"{name} is gone" for name in old if name not in now]
    changes += [f"{name} is new" for name in now if name not in old]
    changes += [
        f"the {key} of {name} changed"
        + (f" from {was} to {now[name][key]}" if key == "split" else "")
        for name, row in old.items()
        for key, was in row.items()
        if name in now and now[name][key] != was
    ]
    _refuse(workdir, "other data", changes)


def record_cases(folder: Path, rows: Mapping[str, Mapping[str, Any]]) -> None:
    write_text(folder / _DATA, "".join(json.dumps({"id": k, **v}) + "\n" for k, v in rows.items()))


def recorded_cases(workdir: Path) -> dict[str, dict[str, str]]:
    """Each case's split, patient and digests, by id. Only runs and ensembles have any."""
    if not RUN.read(workdir) and not ENSEMBLE.read(workdir):
        return {}
    try:
        rows = [json.loads(line) for line in (workdir / _DATA).read_text().splitlines()]
    except ValueError:
        raise InputError(f"{workdir / _DATA} is damaged. Restore it.") from None
    return {row.pop("id"): row for row in rows}


def _settings(workdir: Path) -> dict[str, Any]:
    return RUN.read(workdir).get("settings", {})


def _refuse(workdir: Path, what: str, changes: Sequence[str]) -> None:
    if changes:
        raise InputError(
            f"{workdir} holds a run with {what}. Choose a new --workdir, or undo this:"
            + bullets(changes)
        )
