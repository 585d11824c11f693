"""How well the bundled model's flags and quality score tell good masks from bad.

python -m benchmarks.trust DATA [--ct VOLUME] [--plot docs/quality.png]
"""

import argparse
import collections
from pathlib import Path

import nibabel
import numpy as np
import pydicom.examples
import skimage.data
from matplotlib.figure import Figure
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import jcxr
from benchmarks.films import SETS, dice, read_split
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import resize
from jcxr.inference.flags import LEAST_QUALITY

_PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "cat", "cell", "clock", "coffee", "coins", "grass", "horse"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "page", "retina", "rocket", "text"),
)


def _covered(pixels, rng, strength):
    side = round(len(pixels) * 0.45 * strength)
    top, left = rng.integers(len(pixels) // 6, len(pixels) // 2, 2)
    covered = pixels.copy()
    covered[top : top + side, left : left + side] = rng.random()
    return covered


# Each takes pixels, a generator and a strength from 0 to 1. None moves the true masks.
DEGRADATIONS = {
    "noise": lambda x, rng, k: x + rng.normal(0, 0.5 * k, x.shape),
    "blur": lambda x, rng, k: ndimage.gaussian_filter(x, 16 * k),
    "overexposure": lambda x, rng, k: np.maximum(x, np.quantile(x, 0.7 * k)),
    "underexposure": lambda x, rng, k: np.minimum(x, np.quantile(x, 1 - 0.8 * k)),
    "occlusion": _covered,
}


def chest_ct(seed):
    """A drawing of an axial slice: two lungs, a heart and a vertebra in a body."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[-1:1:256j, -1:1:256j]
    wide, deep = rng.uniform(0.24, 0.32), rng.uniform(0.4, 0.6)

    def oval(a, b, c, d):
        return ((x - a) / c) ** 2 + ((y - b) / d) ** 2 < 1

    lungs = (oval(-0.38, 0, wide, deep) | oval(0.38, 0, wide, deep)) & ~oval(
        0.08, -0.15, 0.27, 0.25
    )
    slice_ = 0.55 * oval(0, 0, 0.9, deep + 0.2) - 0.45 * lungs + 0.4 * oval(0, deep, 0.09, 0.09)
    return ndimage.gaussian_filter(slice_ + rng.normal(0, 0.04, x.shape), 1)


def other_pictures(count=10):
    """Pixels that are no frontal chest film, by kind."""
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


def from_ct(path):
    """Projections of a real chest CT, each shown in four ways, and its slices in three windows."""
    volume = np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj, np.float32)
    water = np.maximum(volume + 1000, 0) / 1000
    attenuation = water + 1.5 * np.maximum(water - 1.15, 0)

    def shown(sums):
        x = stretch(resize(np.ascontiguousarray(sums.T[::-1]), (512, 512)))
        return [x, x**1.6, 3 * x - 2 * ndimage.gaussian_filter(x, 24), x[:440, 64:-64]]

    levels = (np.linspace(0.35, 0.9, 6) * volume.shape[2]).astype(int)
    windows = (-1000, 400), (-1350, 150), (-160, 240)
    return {
        "real CT, from the front": shown(attenuation.sum(1)[::-1]),
        "real CT, from the side": [*shown(attenuation.sum(0)), *shown(attenuation.sum(0)[::-1])],
        "real CT, slices": [volume[::-1, ::-1, z].T.clip(*w) for z in levels for w in windows],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="default")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--ct", type=Path, help="a chest CT in NIfTI")
    args = parser.parse_args()
    model, rng = jcxr.load(args.model), np.random.default_rng(0)
    sets = {name: read_split(args.data / name, args.split) for name in SETS}
    cases = [case for some in sets.values() for case in some]

    def predict(pixels):
        return model.predict(jcxr.Film(stretch(pixels)))

    groups = {name: [film.pixels for film, _ in some] for name, some in sets.items()}
    hannover = read_split(args.data / "hannover", "all")
    for view in ("PA", "AP"):
        groups[f"hannover, {view}"] = [film.pixels for film, _ in hannover if film.view == view]
    scores = collections.defaultdict(list)
    for film, truth in hannover:
        result = model.predict(film)
        both = result.masks["lungs"] | result.masks["heart"]
        scores[film.view, "flagged" if result.flags else "ok"].append(
            dice(both, truth["lungs_with_heart"])
        )
    for key, values in sorted(scores.items()):
        print(
            f"hannover {key}: {len(values)} films, Dice of lungs with heart {np.mean(values):.3f}"
        )
    some = [film.pixels for film, _ in cases[::4]]
    groups["sideways"] = [np.rot90(pixels, 1 + i % 2 * 2) for i, pixels in enumerate(some)]
    groups["upside down"] = [np.rot90(pixels, 2) for pixels in some]
    groups |= other_pictures() | (from_ct(args.ct) if args.ct else {})
    for name, pictures in groups.items():
        results = [predict(pixels) for pixels in pictures]
        scores = np.percentile([result.quality for result in results], [0, 50, 100]).round(2)
        flagged = sum(bool(result.flags) for result in results)
        print(f"{name:24} {flagged:3} of {len(results):3} flagged; quality {scores}", flush=True)

    points = {"as they are": [], "degraded": []}
    kinds = list(DEGRADATIONS.values())
    for index, (film, truth) in enumerate(case for case in cases if "lungs" in case[1]):
        copies = [kinds[(index + k) % 5](film.pixels, rng, rng.uniform(0.2, 1)) for k in (0, 2)]
        for pixels in (film.pixels, *copies):
            result = predict(pixels)
            true = min(dice(result.masks[k], truth[k]) for k in ("lungs", "heart") if k in truth)
            point = result.quality, true, bool(result.flags)
            points["as they are" if pixels is film.pixels else "degraded"].append(point)
    for name, rows in (*points.items(), ("both", [*points["as they are"], *points["degraded"]])):
        quality, true, flagged = np.transpose(rows)
        bad = true < 0.85
        print(f"{name}: {len(rows)} films, Spearman {stats.spearmanr(quality, true)[0]:.2f}")
        if bad.any():
            area = stats.mannwhitneyu(quality[~bad], quality[bad])[0] / bad.sum() / (~bad).sum()
            print(
                f"  {bad.sum()} below Dice 0.85: AUC {area:.2f}, {flagged[bad].sum():.0f} flagged"
            )
    if args.plot:
        figure = Figure((6, 4), layout="constrained")
        axes = figure.subplots()
        for name, colour in (("degraded", "#e69f00"), ("as they are", "#0072b2")):
            axes.scatter(*np.transpose(points[name])[:2], 9, colour, label=f"films {name}")
        axes.axvline(LEAST_QUALITY, color="grey", ls=":", label="flag")
        axes.set(xlabel="quality score", ylabel="true Dice of the worse of lungs and heart")
        axes.legend()
        figure.savefig(args.plot, dpi=110)


if __name__ == "__main__":
    main()
