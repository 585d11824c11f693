"""From a config and a data set to a job for the training loop."""

import dataclasses
import functools
import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jcxr.data import pipeline
from jcxr.data.augment.policies import AUGMENTATIONS
from jcxr.data.batch import Batch
from jcxr.data.case import subsample
from jcxr.data.examples import Example
from jcxr.errors import InputError
from jcxr.imaging.structures import Structures
from jcxr.model_files.contents import TrainedNetwork
from jcxr.models import catalogue
from jcxr.models.encoders import imagenet
from jcxr.models.network import Network, Variables
from jcxr.runtime import cluster
from jcxr.training import task, transfer
from jcxr.training.loop import Job, Plan
from jcxr.training.optimisers import OPTIMISERS, SCHEDULES
from jcxr.training.step import State
from jcxr.training.trainer import Trainer
from jcxr.workflows.train.dataset import Dataset

_VALIDATIONS = 10
_SAMPLE = 500  # The most films from which a network takes its statistics.


def make_network(config: ConfigDict, structures: Structures) -> Network:
    options = config.model.to_dict()
    network = Network(options.pop("name"), options, structures, task.LOSSES[config.loss][0])
    if options.get("rectify_logits") and network.activation != "softmax":
        raise InputError(f"{config.loss} needs negative logits. Set model.rectify_logits to false.")
    try:
        network.shapes(config.data.size)
    except InputError:
        raise
    except Exception as error:  # It may be the user's code.
        place = traceback.extract_tb(error.__traceback__)
        lines = [f" (line {f.lineno})" for f in place if Path(f.filename).stem == network.name]
        where = "".join(lines[-1:]) if catalogue.digest(network.name) else ""
        raise InputError(f"The config's model cannot be built{where}: {error}") from None
    return network


class Recipe:
    """Starts to compile the step at once, so that the data can be read meanwhile.

    It starts from a whole model, from a file of the encoder's weights, or from random weights.
    """

    def __init__(
        self,
        config: ConfigDict,
        network: Network,
        devices: Sequence[jax.Device],
        start: TrainedNetwork | Path | None,
    ) -> None:
        self._config, self._network, self._devices = config, network, devices
        self._variables = fresh = network.initial_variables(config.seed, config.data.size)
        if config.train.prior:
            network.expect(config.train.prior, fresh)
        if isinstance(start, TrainedNetwork):
            self._variables = transfer.transfer(start, network, fresh)
        elif start:
            self._variables = imagenet.load(start, network.encoder, fresh)
        self._started = None if task.weighs_classes(config.loss) else self._start(())

    def job(self, dataset: Dataset, keep: Callable[[Variables], None]) -> Job:
        config, train = self._config, dataset.split("train")
        val = subsample(config.train.validation_films, dataset.split("val"))
        plan = make_plan(config.train, len(train), AUGMENTATIONS[config.augment.name].variants)
        in_order = functools.partial(
            pipeline.ordered_batches,
            fetch=dataset.cache.get,
            structures=dataset.structures,
            batch_size=config.train.batch_size // config.train.accumulate,
        )
        trainer, initial = self._started or self._start(in_order(train))
        learned = cluster.on_first(self._network.statistics, in_order(subsample(_SAMPLE, train)))
        initial = initial._replace(batch_stats=initial.batch_stats | learned)
        peak, schedule = config.optimiser.learning_rate, SCHEDULES[config.optimiser.schedule]
        cases = pipeline.balanced(train, config.train.max_repeats)
        return Job(
            trainer,
            plan,
            initial,
            lambda step: peak * schedule(step, plan.steps),
            make_batches(config, self._network, cases, dataset.cache.get, trainer.rows),
            in_order(val, rows=trainer.table.rows) if val else None,
            keep,
        )

    def _start(self, training_set: Iterable[Batch]) -> tuple[Trainer, State]:
        trainer = make_trainer(self._config, self._network, self._devices, training_set)
        initial = trainer.start(self._variables)
        trainer.compile(initial, blank_batch(self._config, self._network, trainer.rows))
        return trainer, initial


def make_trainer(
    config: ConfigDict, network: Network, devices: Sequence[jax.Device], films: Iterable[Batch]
) -> Trainer:
    optimiser = OPTIMISERS[config.optimiser.name](
        epsilon=config.optimiser.epsilon,
        weight_decay=config.optimiser.weight_decay,
        clip_norm=config.optimiser.clip_norm,
    )
    return Trainer(
        network,
        task.make_task(network, config.loss, films, edge_weight=config.train.edge_weight),
        optimiser,
        devices,
        batch_size=config.train.batch_size,
        precision=config.train.precision,
        parts=config.train.accumulate,
        seed=config.seed,
    )


def make_batches(
    config: ConfigDict,
    network: Network,
    cases: Sequence[Any],
    fetch: Callable[[Any], Example],
    rows: Sequence[int] | None = None,
) -> Any:
    kind: Any = AUGMENTATIONS[config.augment.name]
    limits = {field.name: config.augment[field.name] for field in dataclasses.fields(kind)}
    return pipeline.training_batches(
        cases,
        fetch,
        network.structures,
        kind(**limits),
        batch_size=config.train.batch_size,
        seed=config.seed,
        rows=rows,
    )


def blank_batch(config: ConfigDict, network: Network, rows: Sequence[int]) -> Batch:
    blank = Example(np.zeros((config.data.size,) * 2, np.float32), {})
    return make_batches(config, network, [None], lambda _: blank, rows)[0]


def make_plan(config: ConfigDict, films: int, variants: int) -> Plan:
    """`steps` if set, else `epochs`, else a length that grows as the root of the data's size."""
    shown = config.epochs * films * variants or 1000 * math.sqrt(max(films, 50))
    steps = config.steps or math.ceil(shown / config.batch_size)
    validations = _VALIDATIONS if config.validation_films else 1
    if config.patience and config.epochs and not config.steps:
        validations = config.epochs
    every = config.validate_every or max(math.ceil(steps / validations), 10)
    seconds, patience = config.checkpoint_seconds, config.patience * every
    return Plan(steps, config.log_every, every, seconds, patience, config.profile_steps)
