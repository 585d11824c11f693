"""Train, evaluate on the test split, and report."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from jcxr.config.files import split_spec
from jcxr.data.cache import Cache
from jcxr.data.case import SPLITS, Case, SplitRule
from jcxr.data.examples import as_pairs, make_example
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.imaging.kinds import describe_kinds
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.preprocessor import FilmContext
from jcxr.io.output_folder import OutputFolder
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.methods.shape_model import Shapes, learn_shapes
from jcxr.model_files import serialization
from jcxr.model_files.contents import PredictOptions, TrainedNetwork
from jcxr.model_files.loading import Builder, build
from jcxr.model_files.locations import NAME_IN_RUN
from jcxr.models.network import IMAGE, Variables
from jcxr.reporting.report import TrainingRecord
from jcxr.runtime import cluster
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import loop
from jcxr.training.logs import read_log
from jcxr.workflows.evaluate import film_records, selection
from jcxr.workflows.evaluate.bone_suppression import evaluate_pairs
from jcxr.workflows.evaluate.film_records import FilmRecord
from jcxr.workflows.evaluate.job import run_segmenter
from jcxr.workflows.evaluate.scoring import Results, ScoringOptions, write_results
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.train import auxiliary_models, run_folder
from jcxr.workflows.train.dataset import Dataset, prepare
from jcxr.workflows.train.recipe import Recipe
from jcxr.workflows.train.setup import Setup, set_up

logger = logging.getLogger(__name__)


def train(
    spec: str,
    *,
    data: Sequence[Path] = (),
    workdir: Path | None = None,
    structures: Sequence[str] = (),
    init: str | Path | None = None,
    overrides: Mapping[str, str] = {},
) -> Outcome:
    """Runs the config `spec`, or resumes it. With no `data`, it is a demonstration on phantoms."""
    cache_compilations()
    workdir = workdir or _default_workdir(spec, data)
    overrides = {**cluster.on_first(run_folder.implied_settings, workdir), **overrides}
    setup = set_up(spec, overrides, structures, init, demo=not data)
    return run(setup, load_datasets(data), workdir)[0]


def run(setup: Setup, cases: Sequence[Case], workdir: Path) -> tuple[Outcome, Results | None]:
    """Trains on `cases`, or with none, on phantoms. Gives its masks' scores too."""
    config, settings, chosen, bones = setup.config, setup.settings, setup.devices, setup.bone_model
    with run_folder.claim(workdir) as out:
        cluster.require_same("settings", settings)
        cluster.on_first(run_folder.check_settings, workdir, settings)
        preprocessing = Preprocessing(**config.data)
        cases = cases or load_datasets([_phantoms(config, workdir, "lesion" in setup.structures)])
        cases = as_pairs(cases) if setup.outline.activation == IMAGE else cases
        selection.require_same_cases(cases)
        outputs, rule = cluster.on_first(
            run_folder.as_begun, workdir, setup.outputs(cases), setup.split_rule
        )
        network = dataclasses.replace(setup.outline, structures=outputs)
        recipe = Recipe(config, network, chosen, setup.start)
        lungs = setup.lung_model or auxiliary_models.implied_lung_model(outputs)
        chain = Builder().chain(preprocessing, lungs, bones)
        make = functools.partial(
            make_example, view=lambda f: chain.view(FilmContext(f)), structures=outputs
        )
        cache = Cache(workdir / run_folder.CACHE, make, (run_folder.deciding(settings), outputs))
        recorded = cluster.on_first(run_folder.recorded_splits, workdir)
        dataset = prepare(
            cases, outputs, cache, rule=rule, recorded=recorded, learned=setup.learned
        )
        inherited = cluster.on_first(_record, workdir, setup, dataset, rule)
        synthetic = all(case.synthetic for case in dataset.split("train"))
        synthetic &= setup.donor is None or setup.donor.synthetic
        after = config.predict.to_dict()
        shapes: Shapes = {}
        if after.pop("shape_model"):
            shapes = learn_shapes(dataset.split("train"), outputs.names, preprocessing)

        def model(variables: Variables) -> TrainedNetwork:
            facts = synthetic, rule, shapes, lungs, bones
            return TrainedNetwork(
                network, variables, preprocessing, PredictOptions(**after), *facts
            )

        job = recipe.job(
            dataset, lambda v: out.write({NAME_IN_RUN: serialization.to_bytes(model(v))})
        )
        hardware = f"{len(chosen)} x {chosen[0].device_kind}"
        hardware += f" in {cluster.count()} processes" * (cluster.count() > 1)
        logger.info(
            "%s %d steps on %s, in %s.", _describe(dataset), job.plan.steps, hardware, workdir
        )
        notes = patient_notes(cases) + selection.unrecorded_notes(
            [setup.init] if setup.init else []
        )
        facts = {"Data": _describe(dataset)}
        if setup.outline.activation != IMAGE:
            facts["Kinds"] = describe_kinds(outputs.names, outputs.lesions, setup.kinds(cases))
        for line in filter(None, (facts.get("Kinds"), *notes)):
            logger.info("%s", line)
        progress = loop.train(job, workdir)
        facts |= {
            "Training": f"{progress.step} steps in {progress.seconds / 60:.1f} min on {hardware}",
            "Model": f"that of step {progress.best_step}",
        }
        best = model(cluster.on_first(lambda: serialization.read_network(workdir).variables))
        split, scored = _cases_to_score(dataset, inherited, notes)
        training = TrainingRecord(facts, settings, read_log(workdir))
        return _score(out, best, scored, ScoringOptions(split), notes, training)


def _record(workdir: Path, setup: Setup, dataset: Dataset, rule: SplitRule) -> list[FilmRecord]:
    ancestors = film_records.history([setup.init] if setup.init else [])
    return run_folder.record(
        workdir, setup.settings, dataset.structures, rule, dataset.records(), ancestors
    )


def _default_workdir(spec: str, data: Sequence[Path]) -> Path:
    name, preset = split_spec(spec)
    sets = "+".join(folder.resolve().name for folder in data) or "phantoms"
    return Path("runs", "-".join(filter(None, (Path(name).stem, preset, sets))))


def _phantoms(config: ConfigDict, workdir: Path, lesions: bool) -> Path:
    logger.info(
        "No --data: this is a short demonstration on %d synthetic phantoms, with a small network "
        "at %d pixels. Its model is not meant for real films.",
        config.demo.phantoms,
        config.data.size,
    )
    folder = workdir / "phantoms"

    def write() -> None:
        from jcxr.data.phantoms.dataset import write_phantoms  # Real data need not wait for it.

        if not folder.exists():
            write_phantoms(folder, config.demo.phantoms, seed=config.seed, lesions=lesions)

    cluster.on_first(write)
    write()  # On a host with a disk of its own.
    return folder


def _describe(dataset: Dataset) -> str:
    counts = {split: len(dataset.split(split)) for split in SPLITS}
    unused = len(dataset.cases) - sum(counts.values())
    films = ", ".join(f"{count} {split}" for split, count in counts.items())
    rest = f" ({unused} more have no such mask)" if unused else ""
    return f"{', '.join(dataset.structures.names)}: {films} films{rest}."


def _cases_to_score(
    dataset: Dataset, inherited: Sequence[FilmRecord], notes: list[str]
) -> tuple[str, list[Case]]:
    """Picks the test films that neither the run nor an ancestor knows, or else another split."""
    every = dataset.cases
    cases = selection.of_split(every, "test", notes)
    cases = selection.unseen(inherited, cases, every, "--init", notes, dataset.identities)
    if {case.id for case in cases} & {case.id for case in dataset.split("test")}:
        return "test", cases
    split = "val" if dataset.split("val") else "train"
    notes.append(f"The data has no test films to score. Scores on {split} flatter the model.")
    return split, selection.of_split(every, split, notes)


def _score(
    out: OutputFolder,
    best: TrainedNetwork,
    cases: Sequence[Case],
    options: ScoringOptions,
    notes: Sequence[str],
    training: TrainingRecord,
) -> tuple[Outcome, Results | None]:
    if isinstance(model := build(best), BoneSuppressor):
        return evaluate_pairs(model, cases, out, options, notes, training), None
    results = run_segmenter(model, cases, options)
    results.notes += notes
    return cluster.on_first(write_results, out, results, options, training), results
