"""Describes a network: which Flax module it is, and what its outputs mean.

A file defines a network by setting `NETWORK` to the class of a Flax module, which:

- takes `outputs` (a count) and `layers` (a `Layers`), and then its own options;
- maps films (N, H, W, 1) to logits (N, H, W, outputs);
- gives names that start with `head` to the layers whose channels stand for the outputs, either once
  or repeated in the same order;
- may give its deepest features to `layers.offer_to_heads`, so that it can have film-level heads;
- may have a method `statistics`, which is given training batches before the first step, and returns
  entries for its `batch_stats`.
"""

# Flax is imported only where a module is built, so that a cached program can predict without it.

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.data.film_labels import Head
from jcxr.imaging.structures import Structures
from jcxr.models import catalogue
from jcxr.models.outputs import IMAGE, Variables
from jcxr.ops.layout import channels_first
from jcxr.runtime.user_cache import cached_bytes

if TYPE_CHECKING:
    import flax.linen as nn

    from jcxr.data.batch import Batch
    from jcxr.models.layers import Layers


@dataclasses.dataclass(frozen=True)
class Network:
    """Holds all that is needed to build a network and to read its outputs, but not its weights.

    Attributes:
        name: its name in the catalogue, such as "compact".
        options: keyword arguments for its Flax module, besides `outputs` and `layers`.
        structures: those that it segments; none if `activation` is `IMAGE`.
        activation: "sigmoid" lets structures overlap. "softmax" gives each pixel to one of them, or
            to the background, which is one more output and the last. With `IMAGE`, the one output
            is an image, as in bone suppression.
        heads: the columns of `cases.csv` that it predicts for a whole film.
    """

    name: str
    options: Mapping[str, Any]
    structures: Structures
    activation: str
    heads: tuple[Head, ...] = ()

    @property
    def outputs(self) -> tuple[str | None, ...]:
        """Returns what each channel of the logits stands for, with None for the background."""
        if self.activation == IMAGE:
            return (IMAGE,)
        if self.activation == "softmax":
            return (*self.structures.names, None)
        return tuple(self.structures.names)

    @property
    def encoder(self) -> str:
        """Returns the name of its encoder, or "" if it has no choice of encoders."""
        return getattr(self.body(_layers()), "encoder", "")

    def module(self, layers: "Layers") -> "nn.Module":
        """Builds the Flax module, in the mode and precision of `layers`.

        It gives logits or, with any `heads`, `Outputs`.
        """
        from jcxr.models.film_heads import WithFilmHeads

        return WithFilmHeads(self.body, layers, self.heads) if self.heads else self.body(layers)

    def body(self, layers: "Layers") -> "nn.Module":
        """Builds the Flax module without any film-level heads."""
        return catalogue.find(self.name)(outputs=len(self.outputs), layers=layers, **self.options)

    def initial_variables(self, seed: int, size: int) -> Variables:
        """Returns random initial variables, for films of `size` x `size` pixels.

        This is much faster than `module.init`, since the layers of `Layers` draw their weights in
        NumPy while the network is traced. A program is compiled only for any other layers.
        """
        from flax.traverse_util import flatten_dict, unflatten_dict

        from_numpy: dict[tuple[str, ...], np.ndarray] = {}

        def draw_with_jax() -> dict[tuple[str, ...], jax.Array]:
            flat = flatten_dict(self._initialise(_layers(seed=seed), size))
            from_numpy.update({path: x for path, x in flat.items() if isinstance(x, np.ndarray)})
            return {path: x for path, x in flat.items() if path not in from_numpy}

        program = jax.jit(draw_with_jax).trace()
        from_jax = program.lower().compile()() if program.out_info else {}
        return unflatten_dict(from_jax | from_numpy)

    def set_prior(self, probability: float, variables: Variables) -> None:
        """Sets the head's biases in place, so that each structure starts near `probability`."""
        from jcxr.models.film_heads import OUTPUT_LAYER

        logit = np.log(probability / (1 - probability))
        biases = np.array([0 if name is None else logit for name in self.outputs], np.float32)
        for name, layer in variables["params"].items():
            if is_head(name) and name != OUTPUT_LAYER and "bias" in layer:
                layer["bias"] = np.resize(biases, layer["bias"].shape)

    def statistics(self, training_set: Iterable["Batch"]) -> Variables:
        """Returns the `batch_stats` entries, if any, that the network learns without gradients."""
        learn = getattr(self.body(_layers()), "statistics", None)
        return learn(training_set) if learn else {}

    def shapes(self, size: int) -> Variables:
        """Returns every variable's shape, for films of `size` x `size`, without computing any."""

        def trace() -> bytes:
            return json.dumps(jax.tree.map(np.shape, self.abstract_variables(size))).encode()

        shapes = json.loads(self.cached(("shapes", size), trace))
        return jax.tree.map(tuple, shapes, is_leaf=lambda node: isinstance(node, list))

    def cached(self, key: object, trace: Callable[[], bytes]) -> bytes:
        """Returns `trace()`, which depends only on this network and `key`, from the user's cache.

        A user's own network is always traced, since it may import other code that has changed.
        """
        if catalogue.source_file(self.name):
            return trace()
        return cached_bytes((jax.__version__, self, key), trace)

    def abstract_variables(self, size: int) -> Variables:
        """Returns a `jax.ShapeDtypeStruct` for every variable, for films of `size` x `size`."""
        return jax.eval_shape(lambda: self._initialise(_layers(shapes_only=True), size))

    def probabilities(self, logits: jax.Array) -> jax.Array:
        """Maps `logits` (..., H, W, outputs) to float32 probabilities (..., structures, H, W).

        With `IMAGE`, it returns the output image itself, as (..., 1, H, W).
        """
        logits = channels_first(logits)
        if self.activation == IMAGE:
            return logits
        if self.activation == "softmax":
            return jax.nn.softmax(logits, axis=-3)[..., :-1, :, :]
        return jax.nn.sigmoid(logits)

    def margins(self, probabilities: Any) -> Any:
        """Returns half of each structure's lead in probability over its strongest rival.

        A mask is where its margin is positive. Under a softmax, the rivals are the other structures
        and the background. Under a sigmoid, the rival is the structure's absence, so the margin is
        the probability less 0.5.

        Args:
            probabilities: (..., structures, H, W), a NumPy or a JAX array. The result is alike.
        """
        if self.activation != "softmax":
            return probabilities - 0.5
        xp = probabilities.__array_namespace__()
        background = 1 - probabilities.sum(axis=-3, keepdims=True)
        classes = xp.concat([probabilities, background], axis=-3)[..., None, :, :, :]
        # Taking 2 from its own probability keeps a structure from being its own rival.
        is_itself = np.eye(len(self.outputs), dtype=np.float32)[:-1, :, None, None]
        strongest_rival = (classes - 2 * is_itself).max(axis=-3)
        return (probabilities - strongest_rival) / 2

    def _initialise(self, layers: "Layers", size: int) -> Variables:
        """Initialises the module on one blank film, and checks the shape of its logits."""
        key = jax.random.key(layers.seed or 0)
        logits, variables = self.module(layers).init_with_output(key, jnp.zeros((1, size, size, 1)))
        shape = getattr(logits.maps if self.heads else logits, "shape", None)
        if shape != (1, size, size, len(self.outputs)):
            raise ValueError(f"it gives the shape {shape} for one film, and not (1, H, W, outputs)")
        return dict(variables)


def class_probabilities(head: Head, logits: jax.Array) -> jax.Array:
    """Maps a head's `logits` (N, classes) through a sigmoid if it is multilabel, else a softmax."""
    return jax.nn.sigmoid(logits) if head.multilabel else jax.nn.softmax(logits)


def _layers(**options: Any) -> "Layers":
    from jcxr.models.layers import Layers

    return Layers(**options)


def is_head(layer: str) -> bool:
    """Returns whether the channels of the top-level layer so named stand for the outputs."""
    return layer.startswith("head")
