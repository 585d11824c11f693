"""Brings the description in an older model file up to the newest format.

All that jcxr knows of older formats is here. No format has changed how weights are stored.

| format | adds |
| --- | --- |
| 2 | trimming of borders, and averaging over mirror images |
| 3 | shape models |
| 4 | parts, methods without weights, bone suppression, cropping to the lungs, and the opening |
| 5 | the kinds of structures, and the version of the split rule |
| 6 | bone suppression has no structures |
| 7 | film-level heads |
| 8 | the scale of the CTR's interval, and which structures were model-labelled |
"""

import json
from typing import Any

import safetensors.numpy

from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.models.outputs import IMAGE

Description = dict[str, Any]


def upgrade(description: Description) -> Description:
    """Returns the description of a model, or of one of its parts, in the newest format."""
    if "network" not in description or description["format"] >= 8:
        return description
    # Up to format 5, a file has the highest format of its parts, and its own fields may be older.
    # So each step looks for what is missing.
    for step in (
        _to_format_2,
        _to_format_4,
        _to_format_5,
        _to_format_6,
        _to_format_7,
        _to_format_8,
    ):
        description = step(description)
    return description


def first_file_of_method(name: str) -> bytes:
    """Returns a method without weights as format 4 wrote it. Runs and studies know it by that."""
    description = json.dumps({"format": 4, "rules": name})
    return safetensors.numpy.save({}, {"jcxr": description})


def _to_format_2(old: Description) -> Description:
    return old | {
        "preprocessing": {"trim_borders": False} | old["preprocessing"],
        "inference": {"average_flips": False} | old["inference"],
    }


def _to_format_4(old: Description) -> Description:
    return old | {
        "preprocessing": {"steps": "none", "margin": 0.08, "square": False} | old["preprocessing"],
        "inference": {"opening": 0} | old["inference"],
    }


def _to_format_5(old: Description) -> Description:
    return {"lesions": lesions_of_version_4(old["structures"]), "split_version": 1} | old


def _to_format_6(old: Description) -> Description:
    return old | {"structures": [], "lesions": []} if old["activation"] == IMAGE else old


def _to_format_7(old: Description) -> Description:
    return {"heads": []} | old


def _to_format_8(old: Description) -> Description:
    return old | {"interval_scale": 0, "model_labelled": []}
