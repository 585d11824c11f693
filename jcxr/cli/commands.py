"""One call for each command. Each imports only what it uses, so that it starts sooner."""

from argparse import Namespace
from typing import TYPE_CHECKING

from jcxr.errors import InputError
from jcxr.workflows.outcome import Outcome

if TYPE_CHECKING:
    from jcxr.workflows.evaluate.scoring import ScoringOptions


def train(args: Namespace) -> Outcome:
    from jcxr.workflows.train.job import train

    return train(
        args.config,
        data=args.data,
        workdir=args.workdir,
        structures=args.structures,
        init=args.init,
        overrides=args.overrides,
    )


def study(args: Namespace) -> Outcome:
    from jcxr.studies.design import Design
    from jcxr.studies.study import study

    design = Design(
        data=args.data,
        configs=args.config,
        models=args.model,
        vary=args.vary,
        overrides=args.overrides,
        structures=args.structures,
        init=args.init,
        folds=args.folds,
        sites=args.sites or "",
        robustness=args.robustness,
        split=args.split,
        one_at_a_time=args.one_at_a_time,
    )
    return study(design, args.out, member=args.member, only_list=args.list, metric=args.metric)


def ensemble(args: Namespace) -> Outcome:
    from jcxr.workflows.ensemble.job import EnsembleRequest, ensemble

    return ensemble(
        EnsembleRequest(args.models, args.data, args.method, args.flips, args.split), args.out
    )


def predict(args: Namespace) -> Outcome:
    from jcxr.workflows.predict.job import Options, predict
    from jcxr.workflows.predict.shards import Shard

    view = args.view or ""
    options = Options(args.dicom, args.pictures, args.keep_tags, view, args.stages, args.overlays)
    return predict(args.films, args.out, args.model, options, args.shard and Shard(*args.shard))


def merge(args: Namespace) -> Outcome:
    from jcxr.workflows.predict.shards import merge

    return merge(args.out)


def evaluate(args: Namespace) -> Outcome:
    from jcxr.workflows.evaluate.job import evaluate

    return evaluate(args.model, args.data, args.out, _options(args))


def score(args: Namespace) -> Outcome:
    from jcxr.workflows.evaluate.mask_folders import score

    return score(args.predicted, args.truth, args.out, _options(args), args.seed)


def check(args: Namespace) -> Outcome:
    from jcxr.workflows.datasets.check import check

    return check(args.data, args.seed)


def export(args: Namespace) -> Outcome:
    from jcxr.workflows.export.job import export

    return export(args.run, args.file, args.shape_data)


def import_(args: Namespace) -> Outcome:
    from jcxr.data.importers.items import ImportRequest
    from jcxr.imaging.kinds import read_kinds
    from jcxr.workflows.datasets.importing import import_dataset

    kinds = read_kinds(",".join(args.kinds), "--kinds")
    request = ImportRequest(
        args.source, args.images, args.labels, args.test_fold, args.orientation, kinds
    )
    return import_dataset(args.layout, request, args.folder)


def phantoms(args: Namespace) -> Outcome:
    from jcxr.data.phantoms.dataset import write_phantoms

    if args.ribs_on and args.lesions:
        raise InputError("--lesions is for whole phantoms. Leave it out, or --ribs-on.")
    if args.ribs_on:
        from jcxr.workflows.datasets.simulated_ribs import write_ribbed

        return write_ribbed(args.folder, args.ribs_on, args.count, seed=args.seed, size=args.size)
    count = args.count or 100
    write_phantoms(args.folder, count, seed=args.seed, size=args.size, lesions=args.lesions)
    return Outcome(f"Wrote {count} synthetic films to {args.folder}.")


def _options(args: Namespace) -> "ScoringOptions":
    from jcxr.workflows.evaluate.scoring import ScoringOptions

    tolerance = ScoringOptions.tolerance if args.tolerance is None else args.tolerance
    return ScoringOptions(args.split, args.by, tolerance)
