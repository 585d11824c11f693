"""Measures how well the bundled model's flags and quality score tell good masks from bad.

python -m benchmarks.trust DATA [--ct VOLUME] [--plot docs/quality.png]
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import pydicom.examples
import skimage.data
from matplotlib.figure import Figure
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import jcxr
from benchmarks.films import SETS, LabelledFilm, dice, read_split
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import resize
from jcxr.inference.quality import MIN_CHECKED_QUALITY

# Pictures (H, W) by their kind.
Groups = dict[str, list[np.ndarray]]

_DRAWN = 10
_PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "cat", "cell", "clock", "coffee", "coins", "grass", "horse"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "page", "retina", "rocket", "text"),
)


def _covered(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Hides a square of the film behind one grey level."""
    side = round(len(pixels) * 0.45 * strength)
    top, left = rng.integers(len(pixels) // 6, len(pixels) // 2, 2)
    covered = pixels.copy()
    covered[top : top + side, left : left + side] = rng.random()
    return covered


# Each takes pixels, a generator and a strength from 0 to 1. None moves the true masks.
DEGRADATIONS: dict[str, Callable[[np.ndarray, np.random.Generator, float], np.ndarray]] = {
    "noise": lambda x, rng, k: x + rng.normal(0, 0.5 * k, x.shape),
    "blur": lambda x, rng, k: ndimage.gaussian_filter(x, 16 * k),
    "overexposure": lambda x, rng, k: np.maximum(x, np.quantile(x, 0.7 * k)),
    "underexposure": lambda x, rng, k: np.minimum(x, np.quantile(x, 1 - 0.8 * k)),
    "occlusion": _covered,
}


def chest_ct(seed: int) -> np.ndarray:
    """Draws an axial slice: two lungs, a heart and a vertebra in a body."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    wide, deep = rng.uniform(0.24, 0.32), rng.uniform(0.4, 0.6)

    def oval(centre_x: float, centre_y: float, radius_x: float, radius_y: float) -> np.ndarray:
        return ((x - centre_x) / radius_x) ** 2 + ((y - centre_y) / radius_y) ** 2 < 1

    heart = oval(0.08, -0.15, 0.27, 0.25)
    lungs = (oval(-0.38, 0, wide, deep) | oval(0.38, 0, wide, deep)) & ~heart
    slice_ = 0.55 * oval(0, 0, 0.9, deep + 0.2) - 0.45 * lungs + 0.4 * oval(0, deep, 0.09, 0.09)
    return ndimage.gaussian_filter(slice_ + rng.normal(0, 0.04, x.shape), 1)


def other_pictures(count: int = _DRAWN) -> Groups:
    """Returns pictures that are no frontal chest film, with `count` of each kind that is drawn."""
    photographs = [getattr(skimage.data, name)().astype(float) for name in _PHOTOGRAPHS]
    side = [Rotation.from_euler("y", degrees, degrees=True) for degrees in (90, -90)]
    noise = np.random.default_rng(0).random((256, 256))
    return {
        "photographs": [np.atleast_3d(picture).mean(2) for picture in photographs],
        "noise": [ndimage.gaussian_filter(noise, sigma) for sigma in (0, 1, 3, 8, 20)],
        "CT and MR slices": [pydicom.examples.ct.pixel_array, pydicom.examples.mr.pixel_array],
        "drawn chest CT slices": [chest_ct(seed) for seed in range(count)],
        "lateral phantoms": [make_phantom(k, turn=side[k % 2]).image for k in range(count)],
    }


def from_ct(path: Path) -> Groups:
    """Returns projections of a real chest CT, each shown in four ways, and slices in 3 windows."""
    volume = np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj, np.float32)
    water = np.maximum(volume + 1000, 0) / 1000
    attenuation = water + 1.5 * np.maximum(water - 1.15, 0)

    def shown(sums: np.ndarray) -> list[np.ndarray]:
        x = stretch(resize(np.ascontiguousarray(sums.T[::-1]), (512, 512)))
        return [x, x**1.6, 3 * x - 2 * ndimage.gaussian_filter(x, 24), x[:440, 64:-64]]

    levels = (np.linspace(0.35, 0.9, 6) * volume.shape[2]).astype(int)
    windows = (-1000, 400), (-1350, 150), (-160, 240)
    return {
        "real CT, from the front": shown(attenuation.sum(1)[::-1]),
        "real CT, from the side": [*shown(attenuation.sum(0)), *shown(attenuation.sum(0)[::-1])],
        "real CT, slices": [volume[::-1, ::-1, z].T.clip(*w) for z in levels for w in windows],
    }


class Point(NamedTuple):
    """Holds a film's quality score, its worse organ's true Dice, and whether it is flagged."""

    quality: float
    dice: float
    flagged: bool


def predict(model: "jcxr.Model[jcxr.Prediction]", pixels: np.ndarray) -> jcxr.Prediction:
    """Predicts from pixels of any range, with no header to go by."""
    return model.predict(jcxr.Film(stretch(pixels)))


def print_flagged(
    model: "jcxr.Model[jcxr.Prediction]", name: str, pictures: Sequence[np.ndarray]
) -> None:
    """Prints how many pictures are flagged, and their least, median and greatest quality."""
    results = [predict(model, pixels) for pixels in pictures]
    qualities = np.percentile([result.quality for result in results], [0, 50, 100]).round(2)
    flagged = sum(bool(result.flags) for result in results)
    print(f"{name:24} {flagged:3} of {len(results):3} flagged; quality {qualities}", flush=True)


def quality_points(
    model: "jcxr.Model[jcxr.Prediction]", films: Sequence[LabelledFilm]
) -> dict[str, list[Point]]:
    """Scores each film that has a mask of its lungs, as it is and in two degraded copies."""
    rng = np.random.default_rng(0)
    degradations = list(DEGRADATIONS.values())

    def point(pixels: np.ndarray, truth: dict[str, np.ndarray]) -> Point:
        result = predict(model, pixels)
        organs = [name for name in ("lungs", "heart") if name in truth]
        worst = min(dice(result.masks[name], truth[name]) for name in organs)
        return Point(result.quality, worst, bool(result.flags))

    points: dict[str, list[Point]] = {"as they are": [], "degraded": []}
    labelled = [(film, truth) for film, truth in films if "lungs" in truth]
    for index, (film, truth) in enumerate(labelled):
        points["as they are"].append(point(film.pixels, truth))
        for offset in (0, 2):
            degrade = degradations[(index + offset) % len(degradations)]
            points["degraded"].append(point(degrade(film.pixels, rng, rng.uniform(0.2, 1)), truth))
    return points


def print_agreement(name: str, points: Sequence[Point]) -> None:
    """Prints how well the quality score ranks films by true Dice, and finds the bad ones."""
    quality, true_dice, flagged = np.transpose(points)
    bad = true_dice < 0.85
    print(f"{name}: {len(points)} films, Spearman {stats.spearmanr(quality, true_dice)[0]:.2f}")
    if bad.any() and not bad.all():
        auc = stats.mannwhitneyu(quality[~bad], quality[bad])[0] / bad.sum() / (~bad).sum()
        print(f"  {bad.sum()} below Dice 0.85: AUC {auc:.2f}, {flagged[bad].sum():.0f} flagged")


def plot(points: dict[str, list[Point]], path: Path) -> None:
    """Saves a plot of the true Dice against the quality score."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for name, colour in (("degraded", "#e69f00"), ("as they are", "#0072b2")):
        quality, true_dice, _ = np.transpose(points[name])
        axes.scatter(quality, true_dice, s=9, c=colour, label=f"films {name}")
    axes.axvline(MIN_CHECKED_QUALITY, color="grey", ls=":", label="flag")
    axes.set(xlabel="quality score", ylabel="true Dice of the worse of lungs and heart")
    axes.legend()
    figure.savefig(path, dpi=110)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the flags of each kind of picture, and the quality's agreement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="default")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--ct", type=Path, help="a chest CT in NIfTI")
    parser.add_argument("--limit", type=int, help="the most pictures of each kind; default: all")
    args = parser.parse_args(argv)
    model = jcxr.load(args.model)
    sets = {name: read_split(args.data / name, args.split)[: args.limit] for name in SETS}
    films = [film for own in sets.values() for film in own]

    groups = {name: [film.pixels for film, _ in own] for name, own in sets.items()}
    sample = [film.pixels for film, _ in films[::4]]
    groups["sideways"] = [np.rot90(pixels, 1 + i % 2 * 2) for i, pixels in enumerate(sample)]
    groups["upside down"] = [np.rot90(pixels, 2) for pixels in sample]
    groups["negative"] = [1 - pixels for pixels in sample]
    groups |= other_pictures(min(args.limit or _DRAWN, _DRAWN))
    if args.ct:
        groups |= from_ct(args.ct)
    for name, pictures in groups.items():
        print_flagged(model, name, pictures[: args.limit])

    points = quality_points(model, films)
    for name, own in points.items():
        print_agreement(name, own)
    print_agreement("both", points["as they are"] + points["degraded"])
    if args.plot:
        plot(points, args.plot)


if __name__ == "__main__":
    main()
