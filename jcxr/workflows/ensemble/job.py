"""Combines models into one, and compares it with its members and with the other methods."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.case import Case
from jcxr.data.fingerprints import fingerprint_cases
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.errors import InputError, refuse_repeats
from jcxr.evaluation import comparison
from jcxr.evaluation.scoring import CaseScores, score_case
from jcxr.imaging.structures import Masks, Structures, names_with_unions
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.io.files import write_bytes, write_text
from jcxr.io.formats import ENSEMBLE
from jcxr.io.new_folder import new_folder
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import write_table
from jcxr.methods import stacking
from jcxr.methods.ensemble import EnsembleSegmenter
from jcxr.model_files.building import Builder
from jcxr.model_files.contents import Ensemble, StoredModel, TrainedNetwork
from jcxr.model_files.locations import NAME_IN_RUN
from jcxr.model_files.reading import read_segmenter
from jcxr.model_files.writing import to_bytes
from jcxr.reporting import text
from jcxr.training.stacking import fit
from jcxr.workflows.ensemble.fitting import PixelSample, sample_pixels, validation_cases
from jcxr.workflows.evaluate import film_records, selection
from jcxr.workflows.evaluate.film_records import FilmRecord
from jcxr.workflows.evaluate.masks import MaskScores, summarise_masks
from jcxr.workflows.evaluate.models import score_pipeline
from jcxr.workflows.evaluate.scoring import ScoringOptions, write_scores

MAX_MEMBERS = 32

# Names one model of the comparison: "member", "method" or "without", and then which.
Variant = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class EnsembleRequest:
    """Holds the flags of `jcxr ensemble`.

    Attributes:
        data: weights are fitted on its `val` split, and the ensemble is scored on its `split`.
        method: one of `stacking.METHODS`.
        flips: whether every member is to average over mirror images.
    """

    models: Sequence[str]
    data: Sequence[Path] = ()
    method: str = "mean"
    flips: bool = False
    split: str = "test"

    @property
    def is_fitted(self) -> bool:
        """Says whether its method has weights."""
        return self.method in stacking.HIDDEN


def make_ensemble(request: EnsembleRequest, out: Path) -> MaskScores | None:
    """Makes the folder `out`, whole or not at all.

    Returns:
        The ensemble's scores, or None if there is no data to score it on.
    """
    members = _read_members(request)
    if request.is_fitted and not request.data:
        raise InputError(f"--method {request.method} is fitted on validation films. Give --data.")
    history = film_records.history(request.models)
    ensemble, scores = Ensemble(members, request.method, {}), None
    with new_folder(out) as draft:
        if request.data:
            ensemble, scores = _fit_and_score(request, members, history, draft)
        write_bytes(draft / NAME_IN_RUN, to_bytes(ensemble))
        learned = [record for record in history if record.learned]
        write_text(draft / film_records.OWN, film_records.format_records(learned))
        ENSEMBLE.write(draft, {"members": list(request.models), "method": request.method})
    return scores


def _read_members(request: EnsembleRequest) -> tuple[TrainedNetwork, ...]:
    if not 2 <= len(request.models) <= MAX_MEMBERS:
        raise InputError(f"An ensemble takes from 2 to {MAX_MEMBERS} models.")
    refuse_repeats(request.models, "as a member")
    members: list[TrainedNetwork] = []
    parts: dict[bytes, Any] = {}

    def shared(part: StoredModel | None) -> Any:
        """Makes equal lung or bone models one object, so that it sees each film once."""
        return parts.setdefault(to_bytes(part), part) if part else None

    for name in request.models:
        member = read_segmenter(name)
        if not isinstance(member, TrainedNetwork):
            raise InputError(f"{name} is not one trained network, as each member must be.")
        if members and member.structures != members[0].structures:
            raise InputError(
                f"{name} finds {_describe(member.structures)}, but {request.models[0]} finds "
                f"{_describe(members[0].structures)}. Give models of the same structures."
            )
        average_flips = request.flips or member.options.average_flips
        member = dataclasses.replace(
            member,
            options=dataclasses.replace(member.options, average_flips=average_flips),
            shapes={},
            lung_model=shared(member.lung_model),
            bone_model=shared(member.bone_model),
        )
        members.append(member)
    return tuple(members)


def _describe(structures: Structures) -> str:
    return ", ".join(
        f"{name} (a lesion)" if name in structures.lesions else name for name in structures.names
    )


def _fit_and_score(
    request: EnsembleRequest,
    members: tuple[TrainedNetwork, ...],
    history: list[FilmRecord],
    out: Path,
) -> tuple[Ensemble, MaskScores]:
    """Fits every method and scores them. The films that weights are fitted to join `history`."""
    cases = load_datasets(request.data)
    to_score, notes = _cases_to_score(request, members, cases)
    val = validation_cases(cases, members[0].split_rule, history)
    val = [case for case in val if case.labelled & {*members[0].structures.names}]
    if request.is_fitted:
        if not val:
            raise InputError(
                f"--method {request.method} needs val films with masks, that no member was "
                "trained on. Mark some in cases.csv, or use --method mean."
            )
        films = fingerprint_cases(val, faults=[])
        history += [FilmRecord.of(c, films[c.id], learned=True) for c in val if c.id in films]

    builder = Builder()
    pipelines = [builder.pipeline(member) for member in members]
    pixels = sample_pixels(EnsembleSegmenter(pipelines, "mean", {}), val) if val else None
    ensembles = _ensembles_to_compare(request, members, pixels)
    variants = {("member", name): p for name, p in zip(request.models, pipelines, strict=True)}
    variants |= {variant: builder.pipeline(each) for variant, each in ensembles.items()}
    return ensembles["method", request.method], _compare(request, variants, to_score, notes, out)


def _cases_to_score(
    request: EnsembleRequest, members: Sequence[TrainedNetwork], cases: Sequence[Case]
) -> tuple[list[Case], list[str]]:
    notes: list[str] = []
    rule = members[0].split_rule
    rules = {name: member.split_rule for name, member in zip(request.models, members, strict=True)}
    selection.require_shared_split(rules, rule, cases)
    chosen = selection.select(cases, request.split, rule, notes)
    if request.split == "test":
        chosen = selection.require_unseen(request.models, chosen, cases, notes)
    else:
        notes.append(f"Scores on {request.split} flatter the models, and stacking most.")
    return chosen, notes + patient_notes(cases)


def _ensembles_to_compare(
    request: EnsembleRequest, members: Sequence[TrainedNetwork], pixels: PixelSample | None
) -> dict[Variant, Ensemble]:
    """Combines all the members by each method, and all but one by the method asked for."""

    def combine(method: str, indices: Sequence[int]) -> Ensemble:
        weights = {}
        if pixels:
            weights = fit(method, pixels.outputs[:, indices], pixels.truth, pixels.labelled)
        return Ensemble(tuple(members[index] for index in indices), method, weights)

    everyone = list(range(len(members)))
    methods = stacking.METHODS if pixels else stacking.RULES
    ensembles = {("method", method): combine(method, everyone) for method in methods}
    if len(members) > 2:
        for left_out, name in enumerate(request.models):
            others = [index for index in everyone if index != left_out]
            ensembles["without", name] = combine(request.method, others)
    return ensembles


def _compare(
    request: EnsembleRequest,
    variants: Mapping[Variant, Pipeline],
    cases: Sequence[Case],
    notes: Sequence[str],
    out: Path,
) -> MaskScores:
    """Scores every variant and writes the results. Each member sees each film only once."""
    options, requested = ScoringOptions(request.split), ("method", request.method)
    lesions = names_with_unions(variants[requested].structures.lesions)
    by_variant: dict[Variant, dict[str, CaseScores]] = {variant: {} for variant in variants}

    def score_others(case: Case, context: FilmContext, truth: Masks) -> None:
        for variant in variants.keys() - {requested}:
            found = variants[variant].predict(context)
            by_variant[variant][case.id] = score_case(
                case,
                found.masks,
                truth,
                spacing_mm=None,
                tolerance=0,
                lesion_names=lesions,
                heat=found.heat,
            )

    scored = score_pipeline(variants[requested], cases, options, after_each=score_others)
    scored.notes += notes
    by_variant[requested] = {each.case.id: each for each in scored.scores}
    ids = list(by_variant[requested])
    rows = comparison.compare({key: [own[id_] for id_ in ids] for key, own in by_variant.items()})
    write_table(out / "comparison.csv", comparison.COLUMNS, rows)
    scores = summarise_masks(scored, options)
    scores = dataclasses.replace(scores, comparison=text.comparison_grid(rows))
    write_scores(OutputFolder(out), scores)
    return scores
