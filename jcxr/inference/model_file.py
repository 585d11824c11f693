"""A trained model as one safetensors file, which describes itself and holds no code."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.errors import InputError
from jcxr.imaging.preprocessing import MAX_SIZE, Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.locations import locate
from jcxr.inference.shapes import Shape, Shapes
from jcxr.io.files import write_bytes
from jcxr.models.network import ACTIVATIONS, Network, Variables

FORMAT = 3


@dataclasses.dataclass(frozen=True)
class Inference:
    """Steps after training that make masks steadier.

    Attributes:
        average_shifts: take the mean of four slightly shifted views, since pooling makes the
            output depend on where the film lies on its grid.
        remove_specks: see `Segmenter`.
        average_flips: take mirror images too, in place of half of those views.
    """

    average_shifts: bool
    remove_specks: bool
    average_flips: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A network with its weights, and what goes before and after it. See also `Segmenter`."""

    network: Network
    variables: Variables
    preprocessing: Preprocessing
    inference: Inference
    synthetic: bool
    split_seed: int
    shapes: Shapes = dataclasses.field(default_factory=dict)


def to_bytes(model: Model) -> bytes:
    """In the oldest format that holds `model`, so that its bytes, which name it, never change."""
    preprocessing = dataclasses.asdict(model.preprocessing)
    inference = dataclasses.asdict(model.inference)
    newer = model.preprocessing.trim_borders or model.inference.average_flips
    if not newer:
        del preprocessing["trim_borders"], inference["average_flips"]
    description = {
        "format": 3 if model.shapes else 2 if newer else 1,
        "network": model.network.name,
        "options": dict(model.network.options),
        "structures": model.network.structures.names,
        "activation": model.network.activation,
        "preprocessing": preprocessing,
        "inference": inference,
        "synthetic": model.synthetic,
        "split_seed": model.split_seed,
    }
    shapes = {
        name: {
            str(n): {k: x.view(np.float32) for k, x in piece._asdict().items()}
            for n, piece in enumerate(pieces)
        }
        for name, pieces in model.shapes.items()
    }
    arrays = jax.tree.map(np.ascontiguousarray, {**model.variables, "shapes": shapes})
    tensors = flatten_dict(arrays, sep="/")
    return safetensors.numpy.save(tensors, {"jcxr": json.dumps(description, sort_keys=True)})


def digest(model: Model) -> str:
    return hashlib.sha256(to_bytes(model)).hexdigest()[:16]


def write_model(path: Path, model: Model) -> None:
    write_bytes(path, to_bytes(model))


def read_model(model: str | os.PathLike[str]) -> Model:
    """Reads a model file, the best model of a run folder, or the bundled one."""
    path = locate(model)
    try:
        return _read(path)
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a jcxr model ({error}). Make one with `jcxr export`."
        ) from None


def _read(path: Path) -> Model:
    with safetensors.safe_open(path, "numpy") as file:
        if "jcxr" not in (file.metadata() or {}):
            raise ValueError("it has no description")
        about = json.loads(file.metadata()["jcxr"])
        if about["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer jcxr. Upgrade jcxr to read it.")
        names = file.keys()
        variables = unflatten_dict({name: file.get_tensor(name) for name in names}, sep="/")
    structures = Structures(tuple(about["structures"]))
    if any(name in ("", "..") or Path(name).name != name for name in structures.names):
        raise ValueError("a structure's name is a path")
    network = Network(about["network"], about["options"], structures, about["activation"])
    preprocessing = Preprocessing(**about["preprocessing"])
    if network.activation not in ACTIVATIONS or not 0 < preprocessing.size <= MAX_SIZE:
        raise ValueError("its activation or size is out of range")
    shapes = {name: _pieces(pieces) for name, pieces in variables.pop("shapes", {}).items()}
    if not shapes.keys() <= {*structures.names}:
        raise ValueError("it has a shape of no structure")
    if jax.tree.map(np.shape, variables) != network.shapes(preprocessing.size):
        raise ValueError("its weights do not fit its network")
    return Model(
        network,
        variables,
        preprocessing,
        Inference(**about["inference"]),
        about["synthetic"],
        about["split_seed"],
        shapes,
    )


def _pieces(stored: dict[str, dict[str, np.ndarray]]) -> list[Shape]:
    """Points are stored as pairs of float32."""
    pieces = [Shape(**stored[str(n)]) for n in range(len(stored))]
    pieces = [Shape(p.mean.view(np.complex64), p.modes.view(np.complex64), *p[2:]) for p in pieces]
    if not all(piece.is_sound() for piece in pieces):
        raise ValueError("its shape model is not whole")
    return pieces
