"""Train, evaluate on the test split, and report."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from jcxr import cluster, runtime
from jcxr import config as configs
from jcxr.config import values
from jcxr.config.files import split_spec
from jcxr.data.cache import Cache
from jcxr.data.case import SPLITS, Case
from jcxr.data.folder import sound_datasets
from jcxr.data.records import as_pairs, make_record
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, canonical
from jcxr.inference import model_file
from jcxr.inference.bones import BoneSuppressor
from jcxr.inference.chain import Scene
from jcxr.inference.loading import Builder, build
from jcxr.inference.locations import NAME_IN_RUN
from jcxr.inference.model import Inference, Model, Stored
from jcxr.inference.shapes import Shapes, learn_shapes
from jcxr.models import catalogue
from jcxr.models.encoders import imagenet
from jcxr.models.network import IMAGE, Network, Variables
from jcxr.reporting.report import TrainingRecord
from jcxr.training import devices, loop, transfer
from jcxr.training.logs import read_log
from jcxr.workflows import evaluate, inner_models, run_folder
from jcxr.workflows.dataset import Dataset, choose_structures, prepare
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.pairs import evaluate_pairs
from jcxr.workflows.recipe import Recipe, make_network
from jcxr.workflows.scoring import Options, Results, write_results
from jcxr.workflows.selection import require_same_cases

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
    runtime.cache_compilations()
    workdir = workdir or _default_workdir(spec, data)
    overrides = {**cluster.on_first(run_folder.implied_settings, workdir), **overrides}
    setup = set_up(spec, overrides, structures, init, demo=not data)
    return run(setup, sound_datasets(data), workdir)[0]


class Setup(NamedTuple):
    """All that decides a run but its films.

    Attributes:
        outline: its network, but for the structures.
        start: the model, or the file of the encoder's weights, that it starts from, if any.
        settings: what its run folder records.
        split_seed: for data with no split of its own.
        lung_model, bone_model: those that it names, or that its preprocessing needs.
    """

    config: ConfigDict
    outline: Network
    structures: Sequence[str]
    devices: Sequence[jax.Device]
    start: Model | Path | None
    settings: dict[str, Any]
    split_seed: int
    lung_model: Stored | None
    bone_model: Model | None


def set_up(
    spec: str,
    overrides: Mapping[str, str],
    structures: Sequence[str],
    init: str | Path | None,
    *,
    demo: bool = False,
) -> Setup:
    """Finds what is wrong with a call before any film is read."""
    config = values.resolve(configs.load(*split_spec(spec)), overrides, demo=demo)
    chosen = devices.choose(config.train.batch_size // config.train.accumulate)
    donor = model_file.read_network(init) if init else None
    outline = make_network(config, Structures(("lungs",)))
    lungs, bones = inner_models.read(
        Preprocessing(**config.data), config.lung_model, config.bone_model
    )
    if donor:
        transfer.check_fits(donor, outline, config.data.size)
    start = donor or imagenet.find(outline.encoder, config.encoder_weights)
    settings = _settings(config, structures, donor, demo=demo)
    for name, helper in (("lung model", lungs), ("bone model", bones)):
        settings |= {name: model_file.digest(helper)} if helper else {}
    if code := catalogue.digest(outline.name):
        settings["the network's file"] = code
    structures = structures or config.structures.replace(",", " ").split()
    return Setup(config, outline, structures, chosen, start, settings, config.seed, lungs, bones)


def run(setup: Setup, cases: Sequence[Case], workdir: Path) -> tuple[Outcome, Results | None]:
    """Trains on `cases`, or with none, on phantoms. Gives its masks' scores too."""
    config, outline, structures, chosen, start, settings, seed, lungs, bones = setup
    donor = start if isinstance(start, Model) else None
    with run_folder.claim(workdir):
        cluster.require_same("settings", settings)
        cluster.on_first(run_folder.check_settings, workdir, settings)
        preprocessing = Preprocessing(**config.data)
        cases = cases or sound_datasets([_phantoms(config, workdir, "lesion" in structures)])
        cases = as_pairs(cases) if outline.activation == IMAGE else cases
        require_same_cases(cases)
        learned = donor.network.structures.names if donor else ()
        outputs = choose_structures(cases, structures, learned)
        network = dataclasses.replace(outline, structures=outputs)
        recipe = Recipe(config, network, chosen, start)
        lungs = lungs or inner_models.implied_lung_model(outputs)
        chain = Builder().chain(preprocessing, lungs, bones)
        make = functools.partial(
            make_record, view=lambda f: chain.view(Scene(f)), structures=outputs
        )
        cache = Cache(workdir / run_folder.CACHE, make, (run_folder.deciding(settings), outputs))
        dataset = prepare(cases, outputs, cache, seed=seed, learned=learned)
        cluster.on_first(run_folder.record, workdir, settings, dataset.cases, dataset.identities)
        synthetic = all(case.synthetic for case in dataset.split("train"))
        synthetic &= donor is None or donor.synthetic
        after = config.predict.to_dict()
        shapes: Shapes = {}
        if after.pop("shape_model"):
            shapes = learn_shapes(dataset.split("train"), outputs.names, preprocessing)

        def model(variables: Variables) -> Model:
            facts = synthetic, seed, shapes, lungs, bones
            return Model(network, variables, preprocessing, Inference(**after), *facts)

        job = recipe.job(dataset, lambda v: model_file.write_model(workdir / NAME_IN_RUN, model(v)))
        hardware = f"{len(chosen)} x {chosen[0].device_kind}"
        hardware += f" in {cluster.count()} processes" * (cluster.count() > 1)
        logger.info(
            "%s %d steps on %s, in %s.", _describe(dataset), job.plan.steps, hardware, workdir
        )
        progress = loop.train(job, workdir)
        facts = {
            "Data": _describe(dataset),
            "Training": f"{progress.step} steps in {progress.seconds / 60:.1f} min on {hardware}",
            "Model": f"that of step {progress.best_step}",
        }
        best = model(cluster.on_first(lambda: model_file.read_network(workdir).variables))
        return _test(workdir, best, dataset, TrainingRecord(facts, settings, read_log(workdir)))


def _default_workdir(spec: str, data: Sequence[Path]) -> Path:
    name, preset = split_spec(spec)
    sets = "+".join(folder.resolve().name for folder in data) or "phantoms"
    return Path("runs", "-".join(filter(None, (Path(name).stem, preset, sets))))


def _settings(
    config: ConfigDict, structures: Sequence[str], donor: Model | None, *, demo: bool
) -> dict[str, Any]:
    """All that, with the data, decides the weights."""
    return {
        "--data": f"{config.demo.phantoms} phantoms" if demo else "given",
        "--structures": ",".join(Structures.of(map(canonical, structures)).names) or "all",
        "--init": model_file.digest(donor) if donor else "none",
        **{k: v for k, v in values.flatten(config).items() if not k.startswith("demo.")},
    }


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


def _test(
    workdir: Path, best: Model, dataset: Dataset, training: TrainingRecord
) -> tuple[Outcome, Results | None]:
    split = next(split for split in reversed(SPLITS) if dataset.split(split))
    cases, options = [case for case in dataset.cases if case.split == split], Options(split)
    notes = [f"The data has no test films. Scores on {split} flatter the model."] * (
        split != "test"
    )
    if isinstance(model := build(best), BoneSuppressor):
        return evaluate_pairs(model, cases, workdir, options, notes, training), None
    results = evaluate.run_segmenter(model, cases, options)
    results.notes += notes
    return cluster.on_first(write_results, workdir, results, options, training), results
