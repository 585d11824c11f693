"""One function for each command. Each imports only the job that it runs, to start sooner."""

from argparse import Namespace
from typing import TYPE_CHECKING

from jcxr.cli import output
from jcxr.cli.output import Output
from jcxr.errors import InputError

if TYPE_CHECKING:
    from jcxr.workflows.evaluate.scoring import ScoringOptions


def train(args: Namespace) -> Output:
    """Runs `jcxr train`."""
    from jcxr.workflows.train import job

    run = job.train(
        args.config,
        data=args.data,
        workdir=args.workdir,
        structures=args.structures,
        init=args.init,
        overrides=args.overrides,
    )
    return output.of_scores(run.scores, run.workdir)


def study(args: Namespace) -> Output:
    """Runs `jcxr study`."""
    from jcxr.reporting.studies import table_cells
    from jcxr.studies.design import Design
    from jcxr.studies.study import Study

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
    planned = Study(design, args.out)
    if args.list:
        rows = [
            [str(index), "done" if planned.is_done(member) else "to do", member.label]
            for index, member in enumerate(planned.members)
        ]
        return Output(output.aligned(rows))
    result = planned.run(only=args.member, metric=args.metric)
    if not result.table:
        progress = f"{result.members_done} of {len(planned.members)} members are done."
        return Output([f"{progress} The last writes the table."], result.failures)
    table = output.aligned(table_cells(result.table.rows, result.table.metric))
    if count := result.table.changed_calls:
        table.append(f"{count} calls differ between the arms: {args.out / 'changed.csv'}")
    return Output([result.table.description, *table, output.report_line(args.out)], result.failures)


def ensemble(args: Namespace) -> Output:
    """Runs `jcxr ensemble`."""
    from jcxr.workflows.ensemble.job import EnsembleRequest, make_ensemble

    request = EnsembleRequest(args.models, args.data, args.method, args.flips, args.split)
    scores = make_ensemble(request, args.out)
    written = f"Wrote the {args.method} of {len(args.models)} models to {args.out}."
    if scores is None:
        return Output([written])
    figures = [*output.score_lines(scores), *output.aligned(scores.comparison)]
    return Output([*figures, written, output.report_line(args.out)], scores.failures)


def predict(args: Namespace) -> Output:
    """Runs `jcxr predict`."""
    from jcxr.workflows.predict import job
    from jcxr.workflows.predict.film_processor import OutputOptions
    from jcxr.workflows.predict.shards import Shard, ShardResult

    options = OutputOptions(
        dicom=args.dicom or args.capture,
        pictures=args.pictures,
        tags=args.keep_tags,
        view=args.view or "",
        stages=args.stages,
        overlays=args.overlays,
        capture=args.capture,
        crop=args.crop or args.crop_masked,
        mask_crops=args.crop_masked,
        mask_table=args.mask_table,
        skip=args.skip,
    )
    shard = Shard(*args.shard) if args.shard else None
    result = job.predict(args.films, args.out, args.model, options, shard)
    return output.of_shard(result) if isinstance(result, ShardResult) else output.of_batch(result)


def review(args: Namespace) -> Output:
    """Runs `jcxr review`."""
    from jcxr.workflows.review import job

    def announce(address: str) -> None:
        print(
            f"Review at {address}\nEvery decision is saved at once. Press Ctrl-C to end.",
            flush=True,
        )

    return output.of_review(job.review(args.results, args.port, announce, browser=args.browser))


def merge(args: Namespace) -> Output:
    """Runs `jcxr merge`."""
    from jcxr.workflows.predict import shards

    return output.of_batch(shards.merge(args.out))


def evaluate(args: Namespace) -> Output:
    """Runs `jcxr evaluate`."""
    from jcxr.workflows.evaluate import job

    scores = job.evaluate(args.model, args.data, args.out, _scoring_options(args), args.checkpoint)
    return output.of_scores(scores, args.out)


def score(args: Namespace) -> Output:
    """Runs `jcxr score`."""
    from jcxr.workflows.evaluate.mask_folders import score_folder

    scores = score_folder(args.predicted, args.truth, args.out, _scoring_options(args), args.seed)
    return output.of_scores(scores, args.out)


def check(args: Namespace) -> Output:
    """Runs `jcxr check`."""
    from jcxr.workflows.datasets.check import check

    return output.of_check(check(args.data, args.seed))


def export(args: Namespace) -> Output:
    """Runs `jcxr export`."""
    from jcxr.workflows.export import job

    exported = job.export(args.run, args.file, args.shape_data)
    shapes = f", with shapes of {', '.join(exported.shapes)}" if exported.shapes else ""
    return Output([f"Wrote {args.file} ({exported.size / 1e6:.1f} MB){shapes}."])


def import_(args: Namespace) -> Output:
    """Runs `jcxr import`."""
    if args.layout == "reviewed":
        from jcxr.workflows.datasets.reviewed import import_reviewed

        if args.images or args.labels or args.kinds:
            raise InputError("reviewed takes its films and names from SOURCE. Leave the flags out.")
        result = import_reviewed(args.source, args.folder, unlabelled=args.unlabelled)
        return output.of_import(result, args.folder)
    if args.unlabelled:
        raise InputError("--unlabelled is for the layout reviewed. Leave it out.")
    from jcxr.data.importers.items import ImportRequest
    from jcxr.imaging.kinds import read_kinds
    from jcxr.workflows.datasets.importing import import_dataset

    kinds = read_kinds(",".join(args.kinds), "--kinds")
    request = ImportRequest(
        args.source, args.images, args.labels, args.test_fold, args.orientation, kinds
    )
    return output.of_import(import_dataset(args.layout, request, args.folder), args.folder)


def phantoms(args: Namespace) -> Output:
    """Runs `jcxr phantoms`."""
    if not args.ribs_on:
        from jcxr.data.phantoms.dataset import write_phantoms

        count = args.count or 100
        write_phantoms(args.folder, count, seed=args.seed, size=args.size, lesions=args.lesions)
        return Output([f"Wrote {count} synthetic films to {args.folder}."])
    if args.lesions:
        raise InputError("--lesions is for whole phantoms. Leave it out, or --ribs-on.")
    from jcxr.workflows.datasets.simulated_ribs import write_simulated_ribs

    count, failures = write_simulated_ribs(
        args.folder, args.ribs_on, args.count, seed=args.seed, size=args.size
    )
    return Output([f"Wrote {count} films with simulated ribs to {args.folder}."], failures)


def _scoring_options(args: Namespace) -> "ScoringOptions":
    from jcxr.workflows.evaluate.scoring import ScoringOptions

    tolerance = ScoringOptions.tolerance if args.tolerance is None else args.tolerance
    return ScoringOptions(args.split, args.by, tolerance)
