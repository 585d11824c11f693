"""Lets a run go on that began with an earlier release's bundled model or recipe."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from jcxr.model_files.locations import DEFAULT, described_model
from jcxr.model_files.reading import read_network
from jcxr.runtime import cluster
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.migrations import read_run_record
from jcxr.workflows.train.setup import Setup

# The values of `compact:quick` today, and in runs that began it from random weights.
_QUICK_CHANGES = {
    "encoder_weights": ("bundled", "imagenet"),
    "train.steps": (350, 600),
    "optimiser.learning_rate": (0.012, 0.015),
}


def with_recipe_as_begun(setup: Setup, workdir: Path) -> Setup:
    """Returns `setup` with the earlier `compact:quick`, if the run in `workdir` began with that."""
    record = cluster.on_first(read_run_record, workdir)
    earlier = {
        key: old
        for key, (new, old) in _QUICK_CHANGES.items()
        if record and (setup.settings[key], record.settings.get(key)) == (new, old)
    }
    if "encoder_weights" not in earlier:
        return setup
    config = ConfigDict(setup.config.to_dict())
    config.update_from_flattened_dict(earlier)
    settings = setup.settings | earlier
    return dataclasses.replace(setup, config=config, settings=settings, encoder_file=None)


def with_bundled_model_as_begun(setup: Setup, workdir: Path) -> Setup:
    """Returns `setup` with the bundled model that the run in `workdir` began with, if it has.

    The run's checkpoint has taken the place of `--init`, and its own model holds its lung model.
    """
    resumed = cluster.on_first(run_folder.resumed_settings, workdir)

    def was_another(key: str) -> bool:
        return key in setup.settings and resumed.get(key, "none") not in (
            "none",
            setup.settings[key],
        )

    if setup.init == DEFAULT and was_another("--init"):
        setup = dataclasses.replace(setup, settings=setup.settings | {"--init": resumed["--init"]})
    if setup.config.lung_model in ("", DEFAULT) and was_another("lung model"):
        begun = cluster.on_first(lambda: read_network(described_model(workdir)))
        settings = setup.settings | {"lung model": resumed["lung model"]}
        setup = dataclasses.replace(setup, settings=settings, lung_model=begun.lung_model)
    return setup
