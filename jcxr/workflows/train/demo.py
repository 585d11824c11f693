"""Makes the phantoms on which a run without data is a demonstration."""

import logging
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.folder import load_datasets
from jcxr.runtime import cluster
from jcxr.workflows.train.setup import Setup

logger = logging.getLogger(__name__)


def demo_cases(setup: Setup, workdir: Path) -> list[Case]:
    """Writes phantoms to `workdir`, unless they are there, and lists them."""
    from jcxr.data.phantoms.dataset import write_phantoms  # Real data need not wait for it.

    config, folder = setup.config, workdir / "phantoms"
    logger.info(
        "No --data: this is a short demonstration on %d synthetic phantoms, with a small network "
        "at %d pixels. Its model is not meant for real films.",
        config.demo.phantoms,
        config.data.size,
    )

    def write() -> None:
        if not folder.exists():
            lesions = "lesion" in setup.requested
            write_phantoms(folder, config.demo.phantoms, seed=config.seed, lesions=lesions)

    cluster.on_first(write)
    write()  # A host with a disk of its own still lacks them.
    return load_datasets([folder])
