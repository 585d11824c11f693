"""Builds the network, trainer, batches and plan that a config describes, for the training loop."""

import dataclasses
import functools
import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import grain
import jax
import numpy as np
from ml_collections import ConfigDict

from jcxr.data import pipeline
from jcxr.data.augment.faults import WithFaults
from jcxr.data.augment.policies import AUGMENTATIONS, Augmentation, make_augmentation
from jcxr.data.batch import Batch
from jcxr.data.case import Case, subsample
from jcxr.data.examples import Example
from jcxr.data.film_checks import has_checks
from jcxr.data.film_labels import Head
from jcxr.errors import InputError
from jcxr.imaging.structures import Structures
from jcxr.model_files.contents import TrainedNetwork
from jcxr.models import catalogue
from jcxr.models.encoders import pretrained
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.ops.platforms import without_x64
from jcxr.runtime import cluster
from jcxr.training import task, transfer
from jcxr.training.label_task import LabelTask
from jcxr.training.loop import TrainingJob, TrainingPlan
from jcxr.training.optimisers import OPTIMISERS, SCHEDULES, with_encoder_factor
from jcxr.training.step import TrainState
from jcxr.training.trainer import Trainer
from jcxr.workflows.train.dataset import Dataset

_DEFAULT_VALIDATIONS = 10
_MAX_FILMS_FOR_STATISTICS = 500
_LATER_ROUNDS = 1.5  # A self-taught round's default length, over that for the masked films alone.


@without_x64()
def make_network(config: ConfigDict, structures: Structures) -> Network:
    """Returns the config's network for `structures`, once it has been traced without error.

    Raises:
        InputError: if it cannot be built, or does not suit the config's loss.
    """
    options = config.model.to_dict()
    name = options.pop("name")
    activation, _ = task.LOSSES[config.loss]
    network = Network(name, options, structures, activation)
    # The films decide the classes.
    stand_in = (Head("label", ("a", "b")),) if config.heads or config.checks else ()
    if options.get("rectify_logits") and activation != "softmax":
        raise InputError(f"{config.loss} needs negative logits. Set model.rectify_logits to false.")
    try:
        dataclasses.replace(network, heads=stand_in).shapes(config.data.size)
    except InputError:
        raise
    except Exception as error:  # It may be the user's code.
        where = _line_in_users_file(error, name)
        raise InputError(f"The config's model cannot be built{where}: {error}") from None
    return network


def _line_in_users_file(error: Exception, network_name: str) -> str:
    """Returns ` (line N)` if `error` came through the file of a user's own network."""
    if catalogue.digest(network_name):  # Only a user's network has one.
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename).stem == network_name:
                return f" (line {frame.lineno})"
    return ""


class Recipe:
    """Initialises a network at once, and makes its `TrainingJob` when the data is ready.

    The step compiles in the background while the data is read, unless its loss has class weights,
    which depend on the data.

    Args:
        devices: those of all processes.
        start: a pretrained model, a file of the encoder's weights, or None for random weights.
    """

    @without_x64()
    def __init__(
        self,
        config: ConfigDict,
        network: Network,
        devices: Sequence[jax.Device],
        start: TrainedNetwork | Path | None,
    ) -> None:
        self._config = config
        self._network = network
        self._devices = devices
        self._variables = _initial_variables(config, network, start)
        self._compiling: tuple[Trainer, TrainState] | None = None
        if not task.needs_class_weights(config.loss):
            self._compiling = self._start_compiling(training_set=())

    @without_x64()
    def job(
        self,
        dataset: Dataset,
        save_best: Callable[[Variables], None],
        earlier_round: Variables | None = None,
    ) -> TrainingJob:
        """Returns the job that trains on `dataset`.

        Args:
            save_best: is given the variables of each model that is the best so far.
            earlier_round: the variables to go on from, in a run that has taught itself.
        """
        config = self._config
        masked, unmasked = dataset.with_masks("train"), dataset.unmasked_training()
        train_cases = masked + [case for case in unmasked if case.id in dataset.taught]
        val_cases = [
            *subsample(config.train.validation_films, dataset.with_masks("val")),
            *subsample(config.train.validation_films, dataset.with_labels_alone("val")),
        ]
        variants = AUGMENTATIONS[config.augment.name].variants
        plan = make_plan(config.train, len(masked) + len(unmasked), variants)
        if earlier_round and masked:
            plan = make_plan(config.train, len(masked), variants, stretch=_LATER_ROUNDS)
        in_order = functools.partial(
            pipeline.ordered_batches,
            fetch=dataset.fetch,
            structures=dataset.structures,
            batch_size=config.train.batch_size // config.train.accumulate,
        )

        self._compiling = self._compiling or self._start_compiling(in_order(train_cases))
        trainer, state = self._compiling
        if earlier_round:
            state = trainer.initial_state(earlier_round)
        else:
            sample = in_order(subsample(_MAX_FILMS_FOR_STATISTICS, train_cases))
            statistics = cluster.on_first(self._network.statistics, sample)
            state = state._replace(batch_stats=state.batch_stats | statistics)

        peak_rate = config.optimiser.learning_rate
        schedule = SCHEDULES[config.optimiser.schedule]
        masked, unmasked = (
            pipeline.oversample_small_datasets(cases, config.train.max_repeats)
            for cases in (masked, unmasked)
        )
        batches = make_batches(config, self._network, masked, dataset.fetch, trainer.rows, unmasked)
        return TrainingJob(
            trainer=trainer,
            plan=plan,
            initial_state=state,
            learning_rate=lambda step: peak_rate * schedule(step, plan.steps),
            batches=batches,
            validation=in_order(val_cases, rows=trainer.data_parallel.rows) if val_cases else None,
            save_best=save_best,
        )

    def _start_compiling(self, training_set: Iterable[Batch]) -> tuple[Trainer, TrainState]:
        """Returns a trainer whose step has begun to compile, and its first state."""
        trainer = make_trainer(self._config, self._network, self._devices, training_set)
        state = trainer.initial_state(self._variables)
        trainer.compile(state, blank_batch(self._config, self._network, trainer.rows))
        return trainer, state


def _initial_variables(
    config: ConfigDict, network: Network, start: TrainedNetwork | Path | None
) -> Variables:
    fresh = network.initial_variables(config.seed, config.data.size)
    if config.train.prior:
        network.set_prior(config.train.prior, fresh)
    if isinstance(start, TrainedNetwork):
        return transfer.transfer(start, network, fresh)
    if start:
        return pretrained.load(start, network, fresh)
    return fresh


def make_trainer(
    config: ConfigDict,
    network: Network,
    devices: Sequence[jax.Device],
    training_set: Iterable[Batch],
) -> Trainer:
    """Returns a trainer with the config's loss and optimiser.

    Args:
        training_set: is read only if the loss has class weights.
    """
    optimiser = OPTIMISERS[config.optimiser.name](
        epsilon=config.optimiser.epsilon,
        weight_decay=config.optimiser.weight_decay,
        clip_norm=config.optimiser.clip_norm,
    )
    factor = config.optimiser.encoder_factor
    objective = task.make_task(
        network, config.loss, training_set, edge_weight=config.train.edge_weight
    )
    if network.heads:
        objective = LabelTask(objective, network.heads, config.train.head_weight)
    return Trainer(
        network if factor else pretrained.frozen(network),
        objective,
        with_encoder_factor(optimiser, factor),
        devices,
        batch_size=config.train.batch_size,
        precision=config.train.precision,
        microbatches=config.train.accumulate,
        seed=config.seed,
    )


def make_batches(
    config: ConfigDict,
    network: Network,
    cases: Sequence[Any],
    fetch: Callable[[Any], Example],
    rows: Sequence[int] | None = None,
    unmasked: Sequence[Case] = (),
) -> grain.MapDataset:
    """Returns `pipeline.training_batches` with the config's augmentation, batch size and seed."""

    def augmentation(factor: float) -> Augmentation:
        policy: Any = make_augmentation(config.augment.to_dict(), factor)
        return WithFaults(policy) if has_checks(network.heads) else policy

    stronger = augmentation(config.augment.unmasked_factor)
    return pipeline.training_batches(
        cases,
        fetch,
        network.structures,
        augmentation(1),
        batch_size=config.train.batch_size,
        seed=config.seed,
        rows=rows,
        unmasked=pipeline.UnmaskedFilms(unmasked, stronger, config.train.unmasked_share),
    )


def blank_batch(config: ConfigDict, network: Network, rows: Sequence[int]) -> Batch:
    """Returns a batch with the shapes and dtypes of a training batch, without reading any data."""
    size = config.data.size
    labels = {head.column: np.zeros(len(head.classes), np.float32) for head in network.heads}
    blank = Example(np.zeros((size, size), np.float32), {}, labels=labels)
    batches: Any = make_batches(config, network, cases=[None], fetch=lambda _: blank, rows=rows)
    return batches[0]


def make_plan(
    config: ConfigDict, film_count: int, variants: int, stretch: float = 1
) -> TrainingPlan:
    """Works out how many steps to take, and how often to validate.

    The length is `steps` if that is set, or else `epochs`. With neither, it grows as the square
    root of the number of films.

    Args:
        config: the `train` section of a config.
        film_count: how many films it learns from.
        variants: how many times an epoch shows each film.
        stretch: multiplies the length, unless `steps` or `epochs` sets it.
    """
    examples = config.epochs * film_count * variants
    if not examples:
        examples = stretch * 1000 * math.sqrt(max(film_count, 50))
    steps = config.steps or math.ceil(examples / config.batch_size)

    if config.patience and config.epochs and not config.steps:
        validations = config.epochs  # Patience then counts epochs.
    elif config.validation_films:
        validations = _DEFAULT_VALIDATIONS
    else:
        validations = 1
    validate_every = config.validate_every or max(math.ceil(steps / validations), 10)
    return TrainingPlan(
        steps=steps,
        log_every=config.log_every,
        validate_every=validate_every,
        checkpoint_seconds=config.checkpoint_seconds,
        patience=config.patience * validate_every,
        profile_steps=config.profile_steps,
    )
