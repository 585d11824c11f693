"""Times each step of a lesion model on one large film, beside its network.

python -m benchmarks.lesions MODEL FILM [--side 3000]
"""

import argparse
import dataclasses
import statistics
import sys
import timeit
from collections.abc import Callable, Sequence

import numpy as np

import jcxr
from jcxr.cli.output import aligned
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import full_box
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation
from jcxr.inference.pipeline import Pipeline
from jcxr.methods.bone_suppression import BoneSuppressor

Step = Callable[[], object]


def milliseconds(step: Step, repeats: int) -> float:
    """Returns the median time of `step`, after one call to warm it up."""
    step()
    return 1000 * statistics.median(timeit.repeat(step, number=1, repeat=repeats))


def steps_of(model: "jcxr.Model[jcxr.Prediction]", film: jcxr.Film) -> dict[str, Step]:
    """Returns each step of a prediction by name, with the results of those before it at hand."""
    pipeline = model.compiled()
    suppressor = jcxr.load("bones").compiled()
    assert isinstance(pipeline, Pipeline) and isinstance(suppressor, BoneSuppressor)
    preprocessor = pipeline.preprocessor
    crop_only = dataclasses.replace(preprocessor.preprocessing, steps="R")
    pixels = film.pixels
    context = FilmContext(film)  # It caches the lungs, the network's input and its output.
    sides = preprocessor.lung_prediction(context).lungs
    if not sides:
        sys.exit("No lungs were found. Give a model that crops to them, and a frontal chest film.")
    lungs = np.add(*sides.values())
    region, image = pipeline.segmenter.preprocess(context)

    def masked() -> np.ndarray:
        return image * geometry.reframe(lungs, full_box(pixels.shape), region, crop_only.size)

    return {
        "finding the lungs": lambda: preprocessor.lung_prediction(FilmContext(film)),
        "crop and resize (R)": lambda: crop_only.image(pixels, crop_only.region(pixels, lungs)),
        "bone suppression (B)": lambda: suppressor.find_bones(pixels),
        "lung masking (S)": masked,
        "CLAHE (C)": lambda: contrast.clahe(image),
        "the lesion network": lambda: pipeline.segmenter.segment(context, Orientation()),
        "opening, pasting back, zones, heat map": lambda: pipeline.predict(context).heat,
        "all of predict": lambda: model.predict(film).heat,
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("film")
    parser.add_argument("--side", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args(argv)
    pixels = geometry.resize(jcxr.read(args.film).pixels, (args.side, args.side))
    steps = steps_of(jcxr.load(args.model), jcxr.Film(pixels))
    rows = [[name, f"{milliseconds(step, args.repeats):.1f} ms"] for name, step in steps.items()]
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main()
