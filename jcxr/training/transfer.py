"""Starts fine-tuning from a pretrained model's weights, perhaps for other structures."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.errors import InputError
from jcxr.model_files.contents import TrainedNetwork
from jcxr.models import film_heads
from jcxr.models.network import Network, is_head
from jcxr.models.outputs import Variables
from jcxr.ops.platforms import without_x64


def require_same_architecture(pretrained: TrainedNetwork, network: Network, size: int) -> None:
    """Checks that a pretrained model has the layers of `network`, apart from the head.

    Args:
        size: the side of the network's input, in pixels.

    Raises:
        InputError: if not, with the flags that would make the config fit the model.
    """
    if _body_shapes(pretrained.network, size) == _body_shapes(network, size):
        return
    given = {"name": network.name, **network.options}
    needed = {"name": pretrained.network.name, **pretrained.network.options}
    needed.pop("backbone", None)  # No flag sets it: it follows the model.
    flags = [f"--config.model.{k}={v}" for k, v in needed.items() if given.get(k) != v]
    raise InputError(
        "The model given to --init is another network than the config's. "
        f"Use the config that trained it, or add {' '.join(flags)}."
    )


def transfer(pretrained: TrainedNetwork, network: Network, fresh: Variables) -> Variables:
    """Returns the pretrained variables, with a head for the outputs of `network`.

    Args:
        fresh: newly initialised variables of `network`. An output that the pretrained model lacks
            keeps its channels of the head from these, and so does a class of a film-level head.
    """
    old_variables = flatten_dict(pretrained.variables)
    variables = flatten_dict(fresh)
    for path, value in variables.items():
        if path not in old_variables:
            continue
        if _is_in_head(path):
            old_outputs, outputs = (_channels(each, path) for each in (pretrained.network, network))
            variables[path] = _merge_head(old_variables[path], old_outputs, value, outputs)
        else:
            variables[path] = old_variables[path]
    return unflatten_dict(variables)


def _channels(network: Network, path: tuple[str, ...]) -> Sequence[object]:
    """Returns what each channel of the head's variable at `path` stands for."""
    if film_heads.OUTPUT_LAYER in path:
        return [(head.column, name) for head in network.heads for name in head.classes]
    return network.outputs


def _merge_head(
    old: np.ndarray,
    old_outputs: Sequence[object],
    fresh: np.ndarray,
    new_outputs: Sequence[object],
) -> np.ndarray:
    """Copies the channels of the outputs that two heads share from `old` over those of `fresh`.

    The last axis of either may run through its outputs several times, once for each subpixel.
    """
    is_shared = np.array([name in old_outputs for name in new_outputs])
    sources = [old_outputs.index(name) if name in old_outputs else 0 for name in new_outputs]
    old_columns = old.reshape(-1, len(old_outputs))[:, sources]
    fresh_columns = fresh.reshape(-1, len(new_outputs))
    return np.where(is_shared, old_columns, fresh_columns).reshape(fresh.shape)


@without_x64()
def _body_shapes(network: Network, size: int) -> dict[tuple[str, ...], tuple[int, ...]]:
    """Returns the shape of each variable outside the head, by its path."""
    shapes = flatten_dict(dataclasses.replace(network, heads=()).shapes(size))
    return {path: shape for path, shape in shapes.items() if not _is_in_head(path)}


def _is_in_head(path: tuple[str, ...]) -> bool:
    _collection, layer = path[:2]
    return is_head(layer)
