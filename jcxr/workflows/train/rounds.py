"""Runs a given teacher, and then the rounds in which a run teaches itself (self-training)."""

import dataclasses
import functools
import hashlib
import logging
from typing import NamedTuple

from jcxr.io.output_folder import OutputFolder
from jcxr.model_files.building import Builder
from jcxr.model_files.contents import StoredModel, TrainedNetwork
from jcxr.model_files.locations import NAME_IN_RUN
from jcxr.model_files.reading import read_network
from jcxr.model_files.writing import to_bytes
from jcxr.models.outputs import Variables
from jcxr.runtime import cluster
from jcxr.training import loop
from jcxr.workflows.train.dataset import Dataset
from jcxr.workflows.train.recipe import Recipe
from jcxr.workflows.train.setup import Setup
from jcxr.workflows.train.teaching import teach

logger = logging.getLogger(__name__)


class Lesson(NamedTuple):
    """Holds what a run's last round learns from.

    Attributes:
        dataset: with the latest teacher's masks, if there is one.
        earlier_round: the best variables of the round before, if there was one.
        steps, seconds: what all the earlier rounds took.
    """

    dataset: Dataset
    earlier_round: Variables | None = None
    steps: int = 0
    seconds: float = 0


def prepare_lesson(
    setup: Setup,
    model: TrainedNetwork,
    recipe: Recipe,
    dataset: Dataset,
    builder: Builder,
    out: OutputFolder,
) -> Lesson:
    """Has `teacher.model` teach, and then trains or resumes each of `teacher.rounds`.

    Each round goes on from the one before, and then teaches the next. Round n keeps its model and
    checkpoints in the folder `teacher-n` of the run.

    Args:
        model: the network to be trained, without weights.
    """
    options = setup.config.teacher
    preprocessor = builder.preprocessor(model.preprocessing, model.lung_model, model.bone_model)

    def taught_by(teacher: StoredModel) -> Dataset:
        name = hashlib.sha256(to_bytes(teacher)).hexdigest()
        pipeline = builder.pipeline(teacher)
        return teach(
            dataset,
            pipeline,
            preprocessor,
            name=name,
            min_agreement=options.min_agreement,
            only=setup.only_taught,
        )

    def save(path: str, variables: Variables) -> None:
        out.write({path: to_bytes(dataclasses.replace(model, variables=variables))})

    def read_best(path: str) -> Variables:
        return read_network(out.path / path).variables

    lesson = Lesson(taught_by(setup.teacher) if setup.teacher else dataset)
    if options.rounds and not dataset.teachable(complete=options.min_agreement > 0):
        logger.info("No training film lacks a mask, so there is nothing for a teacher to draw.")
        return lesson
    for number in range(1, options.rounds + 1):
        folder = out.path / f"teacher-{number}"
        path = f"{folder.name}/{NAME_IN_RUN}"
        cluster.on_first(functools.partial(folder.mkdir, exist_ok=True))
        job = recipe.job(lesson.dataset, functools.partial(save, path), lesson.earlier_round)
        logger.info(
            "Teacher %d of %d: %d steps, in %s.", number, options.rounds, job.plan.steps, folder
        )
        progress = loop.train(job, folder)
        best = cluster.on_first(read_best, path)
        taught = taught_by(dataclasses.replace(model, variables=best))
        lesson = Lesson(
            taught, best, lesson.steps + progress.step, lesson.seconds + progress.seconds
        )
    return lesson
