"""Times each step of a lesion model on one large film, beside its network.

python -m benchmarks.lesions MODEL FILM [--side 3000]
"""

import argparse
import dataclasses
import statistics
import timeit

import jcxr
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import full_box
from jcxr.inference.preprocessor import FilmContext
from jcxr.inference.segmenter import Orientation
from jcxr.reporting.text import columns


def milliseconds(step):
    step()
    return 1000 * statistics.median(timeit.repeat(step, number=1, repeat=15))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("film")
    parser.add_argument("--side", type=int, default=3000)
    args = parser.parse_args()
    model, suppressor = jcxr.load(args.model), jcxr.load("bones")
    pixels = geometry.resize(jcxr.read(args.film).pixels, (args.side, args.side))
    scene, plain = FilmContext(film := jcxr.Film(pixels)), model.chain.preprocessing
    plain = dataclasses.replace(plain, steps="R")
    lungs, (region, image) = sum(model.chain.chest(scene).lungs.values()), model.view(scene)

    def masked():
        return image * geometry.reframe(lungs, full_box(pixels.shape), region, plain.size)

    steps = {
        "finding the lungs": lambda: model.chain.chest(FilmContext(film)),
        "crop and resize (R)": lambda: plain.image(pixels, plain.region(pixels, lungs)),
        "bone suppression (B)": lambda: suppressor.find_bones(pixels),
        "lung masking (S)": masked,
        "CLAHE (C)": lambda: contrast.equalise(image),
        "the lesion network": lambda: model.infer(scene, Orientation()),
        "opening, pasting back, zones, heat map": lambda: model.examine(scene).heat,
        "all of predict": lambda: model.predict(film).heat,
    }
    print(columns([[name, f"{milliseconds(step):.1f} ms"] for name, step in steps.items()]))


if __name__ == "__main__":
    main()
