"""Brings the `run.json` of an older run folder up to the newest format.

All that jcxr knows of older run records is here. Format 2 adds the kinds of the structures and the
version of the split rule, and format 3 the classes of film-level heads. A record of any format may
lack config keys that are younger than it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.data.film_labels import Head
from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.imaging.structures import Structures
from jcxr.io.formats import RUN

# For each config key that was added, the value that does what training did before it.
_BEFORE_IT_WAS_ADDED = {
    "augment.clutter": 0.0,
    "augment.decoys": 0.0,
    "augment.disease": 0.0,
    "augment.markers": 0.0,
    "augment.shutter": 0.0,
    "augment.unmasked_factor": 1.0,
    "bone_model": "bones",
    "checks": False,
    "data.margin": 0.08,
    "data.square": False,
    "data.steps": "none",
    "data.trim_borders": False,
    "encoder_weights": "imagenet",
    "heads": "",
    "kinds": "",
    "lung_model": "",
    "model_labelled": "",
    "optimiser.encoder_factor": 1.0,
    "optimiser.name": "adam",
    "predict.average_flips": False,
    "predict.ctr_interval": False,
    "predict.opening": 0,
    "predict.shape_model": False,
    "structures": "",
    "teacher.min_agreement": 0.0,
    "teacher.model": "",
    "teacher.rounds": 0,
    "teacher.structures": "",
    "train.edge_weight": 0.0,
    "train.head_weight": 0.1,
    "train.max_repeats": 1,
    "train.patience": 0,
    "train.prior": 0.0,
    "train.unmasked_share": 0.5,
}


class RunRecord(NamedTuple):
    """Holds what a run began with, in the terms of the newest format.

    Attributes:
        settings: its flags and config values, by dotted key.
        added_settings: those of them that the migration supplied, since the file lacks them.
        lesions: which of its structures are lesions. None if their names decided that.
        split_version: of the `SplitRule` that drew its splits.
        heads: its network's film-level heads.
    """

    settings: dict[str, Any]
    added_settings: dict[str, Any]
    lesions: tuple[str, ...] | None
    split_version: int
    heads: tuple[Head, ...] = ()

    def with_its_kinds(self, structures: Structures) -> Structures:
        """Returns `structures`, of which those are lesions that were when the run began."""
        if self.lesions is None:
            return Structures(structures.names, lesions_of_version_4(structures.names))
        return Structures(structures.names, tuple(n for n in structures.names if n in self.lesions))


def read_run_record(workdir: Path) -> RunRecord | None:
    """Reads the record of the run in `workdir`, in any format. Returns None if none has begun."""
    stored = RUN.read(workdir)
    if not stored:
        return None
    recorded = stored.get("settings", {})
    added = {key: value for key, value in _BEFORE_IT_WAS_ADDED.items() if key not in recorded}
    if stored["format"] == 1:
        return RunRecord(added | recorded, added, lesions=None, split_version=1)
    lesions, heads = tuple(stored["lesions"]), tuple(map(Head.from_json, stored.get("heads", ())))
    return RunRecord(added | recorded, added, lesions, stored["split_version"], heads)


def without_added_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out each added key that changes nothing, so that digests outlast new config keys."""
    return {key: value for key, value in settings.items() if _BEFORE_IT_WAS_ADDED.get(key) != value}
