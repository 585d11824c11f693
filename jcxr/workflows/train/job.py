"""Trains a model, scores it on the test split, and writes a report. `run` lists the stages."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jcxr.config.files import split_spec
from jcxr.data.cache import Cache
from jcxr.data.case import Case, SplitRule
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.imaging.kinds import describe_kinds
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.options import PredictOptions
from jcxr.inference.pipeline import Pipeline
from jcxr.io.output_folder import OutputFolder
from jcxr.methods.shape_model import ShapeModels, learn_shapes
from jcxr.model_files.building import Builder, Predictor
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.locations import NAME_IN_RUN, UNTRAINED_IN_RUN, Location
from jcxr.model_files.model import Model
from jcxr.model_files.reading import read_network
from jcxr.model_files.writing import to_bytes
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.reporting.gallery import Gallery
from jcxr.reporting.report import TrainingRecord
from jcxr.runtime import cluster
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import loop
from jcxr.training.logs import read_log
from jcxr.workflows.evaluate import film_records, selection
from jcxr.workflows.evaluate.film_records import FilmRecord
from jcxr.workflows.evaluate.masks import ScoredCases, summarise_masks
from jcxr.workflows.evaluate.models import score_model
from jcxr.workflows.evaluate.scoring import Scores, ScoringOptions, write_scores
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.auxiliary_models import implied_lung_model
from jcxr.workflows.train.calibration import fit_interval_scale
from jcxr.workflows.train.dataset import Dataset, example_maker, prepare
from jcxr.workflows.train.demo import demo_cases
from jcxr.workflows.train.flips import without_unsafe_flips
from jcxr.workflows.train.recipe import Recipe
from jcxr.workflows.train.rounds import Lesson, prepare_lesson
from jcxr.workflows.train.setup import Setup, set_up
from jcxr.workflows.train.upgrades import with_bundled_model_as_begun, with_recipe_as_begun

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    """Holds a finished training run.

    Attributes:
        workdir: its folder, with the model file, the checkpoints and `report.html`.
        model: its best model, by the validation score.
        scores: that model's scores on the test split, or on another if there is none.
    """

    workdir: Path
    model: Model[Any]
    scores: Scores

    @property
    def summary(self) -> dict[str, Any]:
        """Returns the summary of `scores`, as the run's `summary.json` has it."""
        return self.scores.summary


def train(
    config: ConfigDict | str,
    *,
    data: Sequence[Path] = (),
    workdir: Path | None = None,
    structures: Sequence[str] = (),
    init: Location | None = None,
    overrides: Mapping[str, str] = {},
) -> Run:
    """Trains or resumes a run. With no `data`, it is a demonstration on phantoms.

    See `set_up` for the other arguments.
    """
    cache_compilations()
    workdir = workdir or _default_workdir(config, data)
    overrides = {**cluster.on_first(run_folder.added_settings, workdir), **overrides}
    resumed = cluster.on_first(run_folder.resumed_settings, workdir)
    setup = set_up(config, overrides, structures, init, demo=not data, resumed=resumed)
    return run(setup, load_datasets(data), workdir)


def run(setup: Setup, cases: Sequence[Case], workdir: Path) -> Run:
    """Trains on `cases`, or on phantoms if there are none, from any checkpoint in `workdir`."""
    with run_folder.claim(workdir) as out:
        cluster.require_same("settings", setup.settings)
        setup = with_bundled_model_as_begun(with_recipe_as_begun(setup, workdir), workdir)
        cluster.on_first(run_folder.check_settings, workdir, setup.settings)
        cases = cases or demo_cases(setup, workdir)
        selection.require_same_cases(cases)

        network, split_rule = _network_for(setup, cases, workdir)
        setup = without_unsafe_flips(setup, network)
        model = _untrained_model(setup, network, split_rule)
        start = setup.pretrained or setup.encoder_file
        recipe = Recipe(setup.config, model.network, setup.devices, start)  # It starts compiling.
        builder = Builder()
        dataset = _load_dataset(setup, model, cases, builder, workdir)
        inherited = cluster.on_first(_record_run, workdir, setup, dataset, model)
        model = _with_facts_of_data(model, setup, dataset)

        notes = patient_notes(cases) + selection.unrecorded_notes(setup.ancestors)
        lesson = prepare_lesson(setup, model, recipe, dataset, builder, out)
        model, training = _fit(setup, model, recipe, lesson, out, notes)

        predictor = builder.predictor(model)
        if setup.config.predict.ctr_interval and isinstance(predictor, Pipeline):
            model, predictor = _with_intervals(model, predictor, setup, dataset, out)
        scores = _score(setup, predictor, dataset, inherited, notes)
        write_scores(out, scores, training)
    return Run(workdir, Model(model, workdir, predictor), scores)


def _default_workdir(config: ConfigDict | str, data: Sequence[Path]) -> Path:
    if isinstance(config, str):
        name, preset = split_spec(config)
    else:
        name, preset = str(config.get("model.name", "")), ""
    datasets = "+".join(folder.resolve().name for folder in data) or "phantoms"
    return Path("runs", "-".join(filter(None, (Path(name).stem, preset, datasets))))


def _network_for(setup: Setup, cases: Sequence[Case], workdir: Path) -> tuple[Network, SplitRule]:
    """Returns the run's network and split rule, from the listing of the films alone."""
    structures, split_rule = cluster.on_first(
        run_folder.as_begun, workdir, setup.structures(cases), setup.split_rule
    )
    heads = cluster.on_first(run_folder.recorded_heads, workdir) or setup.heads(cases, structures)
    return dataclasses.replace(setup.architecture, structures=structures, heads=heads), split_rule


def _untrained_model(setup: Setup, network: Network, split_rule: SplitRule) -> TrainedNetwork:
    """Describes the model to be trained. It has no weights."""
    options = setup.config.predict.to_dict()
    del options["shape_model"], options["ctr_interval"]
    return TrainedNetwork(
        network=network,
        variables={},
        preprocessing=Preprocessing(**setup.config.data),
        options=PredictOptions(**options),
        synthetic=False,
        split_rule=split_rule,
        lung_model=setup.lung_model or implied_lung_model(network.structures),
        bone_model=setup.bone_model,
    )


def _load_dataset(
    setup: Setup, model: TrainedNetwork, cases: Sequence[Case], builder: Builder, workdir: Path
) -> Dataset:
    """Decodes every case into the run's cache, preprocessed for `model`, and splits them."""
    preprocessor = builder.preprocessor(model.preprocessing, model.lung_model, model.bone_model)
    cache_key = run_folder.deciding_settings(setup.settings), model.structures
    make = example_maker(preprocessor, model.structures)
    return prepare(
        cases,
        model.network,
        Cache(workdir / run_folder.CACHE, make, cache_key),
        rule=model.split_rule,
        recorded_splits=cluster.on_first(run_folder.recorded_splits, workdir),
        pretrained=setup.pretrained_structures,
        taught=setup.taught_structures,
    )


def _record_run(
    workdir: Path, setup: Setup, dataset: Dataset, model: TrainedNetwork
) -> list[FilmRecord]:
    """Records the run in its folder, and returns the films that its ancestors learned from."""
    inherited = film_records.history(setup.ancestors)
    own = dataset.records(with_teacher=bool(setup.teacher or setup.config.teacher.rounds))
    return run_folder.record(
        workdir, setup.settings, model.network, model.split_rule, own, inherited
    )


def _with_facts_of_data(model: TrainedNetwork, setup: Setup, dataset: Dataset) -> TrainedNetwork:
    """Adds to `model` where its masks came from, and its shape model if it is to have one."""
    cases = dataset.with_masks("train")
    # Only real masks make a model fit for real films.
    synthetic = all(each.synthetic for each in (*cases, setup.pretrained, setup.teacher) if each)
    shapes: ShapeModels = {}
    if setup.config.predict.shape_model:
        outlined = cases or dataset.cases[:1]  # With no masks, it says how many it needs.
        shapes = learn_shapes(outlined, model.structures.names, model.preprocessing)
    drawn = setup.model_labelled(cases, model.structures)
    return dataclasses.replace(model, synthetic=synthetic, shapes=shapes, model_labelled=drawn)


def _fit(
    setup: Setup,
    model: TrainedNetwork,
    recipe: Recipe,
    lesson: Lesson,
    out: OutputFolder,
    notes: Sequence[str],
) -> tuple[TrainedNetwork, TrainingRecord]:
    """Runs the training loop. Returns `model` with its best weights, and facts for the report."""

    def save(name: str, variables: Variables) -> None:
        out.write({name: to_bytes(dataclasses.replace(model, variables=variables))})

    def keep_best(variables: Variables) -> None:
        save(NAME_IN_RUN, variables)
        out.remove(UNTRAINED_IN_RUN)

    dataset = lesson.dataset
    job = recipe.job(dataset, keep_best, lesson.earlier_round)
    if cluster.is_first() and not (out.path / NAME_IN_RUN).exists():
        save(UNTRAINED_IN_RUN, job.initial_state.variables)

    facts, hardware = {"Data": dataset.describe()}, _describe_hardware(setup)
    logger.info("%s %d steps on %s, in %s.", facts["Data"], job.plan.steps, hardware, out.path)
    if not setup.suppresses_bones:
        names, lesions = model.structures.names, model.structures.lesions
        facts["Kinds"] = describe_kinds(names, lesions, setup.kinds(dataset.cases))
        logger.info("%s", facts["Kinds"])
    for note in notes:
        logger.info("%s", note)

    progress = loop.train(job, out.path)
    facts["Training"] = f"{progress.step} steps in {progress.seconds / 60:.1f} min on {hardware}"
    if lesson.steps:
        facts["Earlier rounds"] = f"{lesson.steps} steps in {lesson.seconds / 60:.1f} min"
    facts["Model"] = f"that of step {progress.best_step}"
    best = cluster.on_first(lambda: read_network(out.path).variables)
    record = TrainingRecord(facts, setup.settings, read_log(out.path))
    return dataclasses.replace(model, variables=best), record


def _with_intervals(
    model: TrainedNetwork, pipeline: Pipeline, setup: Setup, dataset: Dataset, out: OutputFolder
) -> tuple[TrainedNetwork, Pipeline]:
    """Fits the CTR's intervals of the best model, and saves it again with them."""
    inherited = setup.pretrained.interval_scale if setup.pretrained else 0
    scale = fit_interval_scale(pipeline, dataset.cases, inherited)
    model = dataclasses.replace(model, interval_scale=scale)
    cluster.on_first(out.write, {NAME_IN_RUN: to_bytes(model)})
    return model, dataclasses.replace(pipeline, interval_scale=scale)


def _describe_hardware(setup: Setup) -> str:
    devices = f"{len(setup.devices)} x {setup.devices[0].device_kind}"
    return f"{devices} in {cluster.count()} processes" if cluster.count() > 1 else devices


def _score(
    setup: Setup,
    predictor: Predictor,
    dataset: Dataset,
    inherited: Sequence[FilmRecord],
    notes: list[str],
) -> Scores:
    """Scores the test films that neither the run nor an ancestor knows, or else another split."""
    cases = dataset.cases
    ancestors = {"--init": setup.init, "the teacher": setup.teacher}
    learner = " or ".join(name for name, ancestor in ancestors.items() if ancestor)
    test = selection.of_split(cases, "test", notes)
    test = selection.unseen(inherited, test, cases, learner, notes, dataset.fingerprints)
    if {case.id for case in test} & {case.id for case in dataset.scorable("test")}:
        return score_model(predictor, test, ScoringOptions("test"), notes)
    for split in filter(dataset.scorable, ("val", "train")):
        notes.append(f"The data has no test films to score. Scores on {split} flatter the model.")
        chosen = selection.of_split(cases, split, notes)
        return score_model(predictor, chosen, ScoringOptions(split), notes)
    notes.append("The model is not scored, since no film has masks to compare with.")
    return summarise_masks(ScoredCases([], Gallery(), [], notes), ScoringOptions("test"))
