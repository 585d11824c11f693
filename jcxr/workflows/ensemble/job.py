"""Combine models into one, and compare it with its members and with the other methods."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.data.case import Case, SplitRule, load_case, subsample
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.data.survey import survey
from jcxr.errors import InputError, refuse_repeats
from jcxr.evaluation import comparison
from jcxr.evaluation.scoring import CaseScores, score_case
from jcxr.imaging.geometry import coverage
from jcxr.imaging.structures import Masks, Structures, names_with_unions
from jcxr.inference.preprocessor import FilmContext
from jcxr.inference.segmenter import Orientation, Segmenter
from jcxr.io.files import write_bytes, write_text
from jcxr.io.formats import ENSEMBLE
from jcxr.io.new_folder import new_folder
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import write_table
from jcxr.methods import stacking
from jcxr.methods.ensemble import EnsembleSegmenter
from jcxr.model_files.contents import Ensemble, StoredModel, TrainedNetwork
from jcxr.model_files.loading import Builder, read_segmenter
from jcxr.model_files.locations import NAME_IN_RUN
from jcxr.model_files.serialization import digest, to_bytes
from jcxr.reporting import text
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.runtime.parallel import map_films
from jcxr.training.stacking import fit
from jcxr.workflows.evaluate import film_records, scoring, selection
from jcxr.workflows.evaluate.film_records import FilmRecord
from jcxr.workflows.evaluate.job import run_segmenter
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.outcome import Outcome

MAX_MEMBERS = 32

_MOST_FILMS, _MOST_PIXELS = 500, 2**20  # That the weights are fitted to.

# Answers (pixels, members, K), truth (pixels, K) and whether it is labelled (pixels, K).
Pixels = Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True)
class EnsembleRequest:
    """The flags of `jcxr ensemble`. With `flips`, every member averages mirror images."""

    models: Sequence[str]
    data: Sequence[Path] = ()
    method: str = "mean"
    flips: bool = False
    split: str = "test"


def ensemble(request: EnsembleRequest, out: Path) -> Outcome:
    """Makes the folder `out`, whole or not at all. With no data, it holds the model alone."""
    cache_compilations()
    members = _read_members(request)
    if request.method in stacking.HIDDEN and not request.data:
        raise InputError(f"--method {request.method} is fitted on validation films. Give --data.")
    known = film_records.history(request.models)
    with new_folder(out) as draft:
        made, outcome = Ensemble(members, request.method, {}), Outcome("")
        if request.data:
            made, outcome = _fit_and_score(request, members, known, draft)
        write_bytes(draft / NAME_IN_RUN, to_bytes(made))
        learned = (record for record in known if record.learned)
        write_text(draft / film_records.OWN, film_records.format_records(learned))
        ENSEMBLE.write(draft, {"members": list(request.models), "method": request.method})
    lines = [outcome.text, f"Wrote the {request.method} of {len(members)} models to {out}."]
    lines += [f"Report: {out / 'report.html'}"] if request.data else []
    return Outcome("\n".join(filter(None, lines)), outcome.failures)


def _read_members(request: EnsembleRequest) -> tuple[TrainedNetwork, ...]:
    if not 2 <= len(request.models) <= MAX_MEMBERS:
        raise InputError(f"An ensemble takes from 2 to {MAX_MEMBERS} models.")
    refuse_repeats(request.models, "as a member")
    members, helpers = list[TrainedNetwork](), dict[str, Any]()
    for name in request.models:
        if not isinstance(member := read_segmenter(name), TrainedNetwork):
            raise InputError(f"{name} is not one trained network, as each member must be.")
        if members and member.structures != members[0].structures:
            ours, theirs = (_finds(each.structures) for each in (member, members[0]))
            raise InputError(
                f"{name} finds {ours}, but {request.models[0]} finds {theirs}. "
                "Give models of the same structures."
            )
        # Equal helpers become one, so that it sees each film once.
        own = {key: getattr(member, key) for key in ("lung_model", "bone_model")}
        shared = {key: helpers.setdefault(digest(x), x) for key, x in own.items() if x}
        flips = request.flips or member.inference.average_flips
        after = dataclasses.replace(member.inference, average_flips=flips)
        members.append(dataclasses.replace(member, inference=after, shapes={}, **shared))
    return tuple(members)


def _finds(structures: Structures) -> str:
    return ", ".join(f"{n} (a lesion)" if n in structures.lesions else n for n in structures.names)


def _fit_and_score(
    request: EnsembleRequest,
    members: tuple[TrainedNetwork, ...],
    known: list[FilmRecord],
    out: Path,
) -> tuple[Ensemble, Outcome]:
    """Adds the films that it fits to `known`."""
    cases, notes, builder = load_datasets(request.data), list[str](), Builder()
    rules = {name: m.split_rule for name, m in zip(request.models, members, strict=True)}
    rule = members[0].split_rule
    selection.require_shared_split(rules, rule, cases)
    scored = selection.select(cases, request.split, rule, notes)
    if request.split == "test":
        scored = selection.require_unseen(request.models, scored, cases, notes)
    else:
        notes.append(f"Scores on {request.split} flatter the models, and stacking most.")
    notes += patient_notes(cases)
    val = _validation_films(cases, rule, known)
    val = [case for case in val if case.labelled & {*members[0].structures.names}]
    if request.method in stacking.HIDDEN and not val:
        raise InputError(
            f"--method {request.method} needs val films with masks, that no member was trained on. "
            "Mark some in cases.csv, or use --method mean."
        )
    pixels = _sample(builder.ensemble(Ensemble(members, "mean", {})), val) if val else ()
    if request.method in stacking.HIDDEN:
        films = survey(val, faults=[])
        known += [FilmRecord.of(c, films[c.id], learned=True) for c in val if c.id in films]

    def made(method: str, kept: Sequence[int]) -> Ensemble:
        weights = fit(method, pixels[0][:, kept], *pixels[1:]) if pixels else {}
        return Ensemble(tuple(members[n] for n in kept), method, weights)

    every = list(range(len(members)))
    methods = {m: made(m, every) for m in (stacking.METHODS if val else stacking.RULES)}
    rivals: dict[tuple[str, str], StoredModel] = {
        **{("member", name): member for name, member in zip(request.models, members, strict=True)},
        **{("method", method): each for method, each in methods.items()},
    }
    for n, name in enumerate(request.models if len(members) > 2 else ()):
        rivals["without", name] = made(request.method, every[:n] + every[n + 1 :])
    segmenters = {key: builder.segmenter(model) for key, model in rivals.items()}
    return methods[request.method], _score(request, segmenters, scored, notes, out)


def _validation_films(
    cases: Sequence[Case], rule: SplitRule, known: Sequence[FilmRecord]
) -> Sequence[Case]:
    """A member is too sure of the films that it was trained on, so weights are fitted on others."""
    trained = [record for record in known if record.split == "train"]
    val = [case for case in selection.divided(cases, rule, []) if case.split == "val"]
    seen, _ = film_records.find_learned(trained, val, cases)
    return subsample(_MOST_FILMS, [case for case in val if case.id not in seen])


def _sample(ensemble: EnsembleSegmenter, cases: Sequence[Case]) -> Pixels:
    def sample(numbered: tuple[int, Case]) -> Pixels:
        film, masks = load_case(numbered[1])
        assert film, "Data sets are listed from their images."
        scene = FilmContext(film)
        answers, (region, image) = ensemble.answers(scene, Orientation()), ensemble.view(scene)
        labelled = np.array([name in masks for name in ensemble.structures])
        truth = np.zeros(answers.shape[1:], np.float32)
        for k in np.flatnonzero(labelled):
            truth[k] = coverage(masks[ensemble.structures[k]][region], image.shape) / 255
        count = min(_MOST_PIXELS // len(cases), image.size)
        rows, columns = np.random.default_rng(numbered[0]).integers(len(image), size=(2, count))
        picked = (np.moveaxis(x[..., rows, columns], -1, 0) for x in (answers, truth))
        return *picked, np.tile(labelled, (count, 1))

    samples = map_films(sample, list(enumerate(cases)), "Fitting")
    return [np.concatenate(parts) for parts in zip(*samples, strict=True)]


def _score(
    request: EnsembleRequest,
    segmenters: Mapping[tuple[str, str], Segmenter],
    cases: Sequence[Case],
    notes: Sequence[str],
    out: Path,
) -> Outcome:
    """Each member sees each film once, however many ensembles it is in."""
    options, own = ScoringOptions(request.split), ("method", request.method)
    lesions = names_with_unions(segmenters[own].lesions)
    others: dict[str, dict[tuple[str, str], CaseScores]] = {}

    def score_others(case: Case, scene: FilmContext, truth: Masks) -> None:
        others[case.id] = {}
        for key in segmenters.keys() - {own}:
            found = segmenters[key].examine(scene)
            others[case.id][key] = score_case(
                case,
                found.masks,
                truth,
                spacing_mm=None,
                tolerance=0,
                lesion_names=lesions,
                heat=found.heat,
            )

    results = run_segmenter(segmenters[own], cases, options, also=score_others)
    results.notes += notes
    films = [others[each.case.id] | {own: each} for each in results.scores]
    rows = comparison.compare({key: [film[key] for film in films] for key in segmenters})
    write_table(out / "comparison.csv", comparison.COLUMNS, rows)
    grid = text.comparison_grid(rows)
    outcome = scoring.write_results(OutputFolder(out), results, options, comparison=grid)
    lines = [*outcome.text.splitlines()[:-1], text.columns(grid)]
    return Outcome("\n".join(lines), outcome.failures)
