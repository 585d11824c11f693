"""Builds the small images, masks and data sets that many tests share."""

import csv
import json
import shutil
import time

import numpy as np
from PIL import Image
from scipy import ndimage

from jcxr.data.batch import Batch
from jcxr.data.phantoms.radiograph import make_phantom

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)

# The flags of a training run that takes a few seconds.
TINY = [
    "--config=xraynet",
    "--config.model.width=4",
    "--config.data.size=32",
    "--config.train.steps=300",
    "--config.train.batch_size=2",
    "--config.train.validate_every=100",
    "--config.optimiser.learning_rate=0.02",
    "--structures=left_lung,right_lung,heart",
]
# The same with a network that compiles several times sooner, for tests in which any will do.
QUICK = [
    "--config=compact:quick",
    *(f"--config.model.{value}" for value in ("width=8", "levels=2", "blocks=1", "fold=2")),
    "--config.data.size=32",
    "--config.train.batch_size=2",
    "--structures=left_lung,right_lung,heart",
]


def until(condition):
    """Waits until `condition()` is true, and fails after 200 seconds."""
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def box(top, bottom, left, right, shape=(32, 32)):
    """Returns a boolean mask of a rectangle, which excludes row `bottom` and column `right`."""
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def chest():
    """Returns boolean masks (32, 32) of two lungs and a heart, whose CTR is 10 / 24."""
    return {
        "right_lung": box(4, 24, 4, 12),
        "left_lung": box(4, 24, 20, 28),
        "heart": box(14, 26, 12, 22),
    }


def picture(seed, shape=(32, 32)):
    """Returns a smooth random uint8 image that spans 0 to 255."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), shape[0] / 10)
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


def save(path, array, **options):
    """Saves an array with Pillow, in a folder that is made if need be, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def save_masks(folder, name, masks):
    """Saves the masks of the case `name` in the data set `folder`."""
    for structure, mask in masks.items():
        save(folder / "masks" / structure / f"{name}.png", mask)


def make_dataset(folder, count=4, table=None, seed=0):
    """Writes cases c0, c1 and so on with the masks of `chest`, and any `table` as cases.csv."""
    for index in range(count):
        save(folder / "images" / f"c{index}.png", picture((seed, index)))
        save_masks(folder, f"c{index}", chest())
    if table:
        (folder / "cases.csv").write_text(table, newline="")
    return folder


def rows_of(path):
    """Reads a CSV file as a list of dicts."""
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def summary_of(folder):
    """Reads the `summary.json` in `folder`."""
    return json.loads((folder / "summary.json").read_text())


def chest_batch(size, seeds=(0, 1, 2)):
    """Returns a batch of one phantom for each seed, with masks of the lungs and the heart."""
    phantoms = [make_phantom(seed, size=size) for seed in seeds]
    masks = [[p.masks["left_lung"] | p.masks["right_lung"], p.masks["heart"]] for p in phantoms]
    images = np.array([p.image[..., None] for p in phantoms], np.float32)
    return Batch(images, 255 * np.uint8(masks), np.ones((len(masks), 2), bool))
