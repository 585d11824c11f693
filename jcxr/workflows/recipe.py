"""From a config and a data set to a job for the training loop."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from jcxr.data import pipeline
from jcxr.data.augmentation import AUGMENTATIONS, Augmentation
from jcxr.errors import InputError
from jcxr.imaging.structures import Structures
from jcxr.inference.model_file import Model
from jcxr.models.network import Network, Variables
from jcxr.training import optimisers, task, transfer
from jcxr.training.loop import Job, Plan
from jcxr.training.trainer import Trainer
from jcxr.workflows.dataset import Dataset

_VALIDATIONS = 10


def make_network(config: ConfigDict, structures: Structures) -> Network:
    options = config.model.to_dict()
    network = Network(options.pop("name"), options, structures, task.LOSSES[config.loss][0])
    if options.get("rectify_logits") and network.activation != "softmax":
        raise InputError(f"{config.loss} needs negative logits. Set model.rectify_logits to false.")
    try:
        network.shapes(config.data.size)
    except (TypeError, ValueError) as error:
        raise InputError(f"The config's model cannot be built: {error}") from None
    return network


def make_job(
    config: ConfigDict,
    network: Network,
    dataset: Dataset,
    devices: Sequence[jax.Device],
    donor: Model | None,
    keep: Callable[[Variables], None],
) -> Job:
    train, val = dataset.split("train"), dataset.split("val")
    val = val[:: math.ceil(len(val) / config.train.validation_films) or 1]
    augmentation = _augmentation(config.augment)
    plan = make_plan(config.train, len(train), augmentation.variants)
    fetch, structures = dataset.cache.get, dataset.structures
    in_order = functools.partial(
        pipeline.ordered_batches,
        fetch=fetch,
        structures=structures,
        batch_size=config.train.batch_size // config.train.accumulate,
    )
    trainer = Trainer(
        network,
        task.segmentation(network, config.loss, in_order(train)),
        make_optimiser(config.optimiser, plan.steps),
        devices,
        precision=config.train.precision,
        parts=config.train.accumulate,
    )

    def initial() -> Variables:
        fresh = jax.jit(network.initial_variables, static_argnums=1)(config.seed, config.data.size)
        return transfer.transfer(donor, network, fresh) if donor else fresh

    batches = pipeline.training_batches(
        train,
        fetch,
        structures,
        augmentation,
        batch_size=config.train.batch_size,
        seed=config.seed,
    )
    return Job(trainer, plan, initial, batches, in_order(val) if val else None, keep)


def make_optimiser(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    return optimisers.adam(
        optimisers.SCHEDULES[config.schedule](config.learning_rate, steps),
        epsilon=config.epsilon,
        weight_decay=config.weight_decay,
        clip_norm=config.clip_norm,
    )


def make_plan(config: ConfigDict, films: int, variants: int) -> Plan:
    """`steps` if set, else `epochs`, else a length that grows as the root of the data's size."""
    shown = config.epochs * films * variants or 1000 * math.sqrt(max(films, 50))
    steps = config.steps or math.ceil(shown / config.batch_size)
    validate_every = config.validate_every or max(math.ceil(steps / _VALIDATIONS), 10)
    return Plan(steps, config.log_every, validate_every, config.checkpoint_seconds)


def _augmentation(config: ConfigDict) -> Augmentation:
    kind: Any = AUGMENTATIONS[config.name]
    return kind(**{field.name: config[field.name] for field in dataclasses.fields(kind)})
