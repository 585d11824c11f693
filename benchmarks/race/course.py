"""Lists the films of a race, makes disturbed copies of its test films, and scores masks."""

import collections
import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.films import load_film
from jcxr.data.case import Case
from jcxr.data.folder import load_datasets
from jcxr.evaluation.overlap import overlap
from jcxr.imaging import geometry
from jcxr.imaging.structures import Masks, Structures, with_unions
from jcxr.io.film import Film
from jcxr.io.masks import read_mask, write_mask

# Degrees, the shift along both axes as a fraction of the side, and the exponent of the grey levels.
DISTURBANCES: dict[str, list[tuple[float, float, float]]] = {
    "shift 8%": [(0, 0.08, 1), (0, -0.08, 1)],
    "rotation 10°": [(10, 0, 1), (-10, 0, 1)],
    "gamma 0.6, 1.6": [(0, 0, 0.6), (0, 0, 1.6)],
}

Predict = Callable[[Case, Film], Masks]


class Course:
    """Holds the cases on which every contender trains and is scored.

    Attributes:
        train, test: the cases of those splits that have masks of all the `structures`.
        disturbed: a copy of each test case for each of `DISTURBANCES`, written below `out`.
    """

    def __init__(self, data: Sequence[Path], structures: Sequence[str], out: Path) -> None:
        self.data, self.structures, self.out = data, structures, out
        cases = [case for case in load_datasets(data) if set(structures) <= case.masks.keys()]
        self.train = [case for case in cases if case.split == "train"]
        self.test = [case for case in cases if case.split == "test"]
        self.disturbed = [
            self._disturb(case, kind, *ways[index % 2])
            for kind, ways in DISTURBANCES.items()
            for index, case in enumerate(self.test)
        ]

    def write(self, scored: Sequence[Case]) -> Path:
        """Writes the listing from which a peer reads the same films as jcxr."""

        def films(cases: Sequence[Case]) -> list[dict[str, object]]:
            return [{"id": c.id, "image": c.image, "masks": dict(c.masks)} for c in cases]

        listing = {
            "structures": self.structures,
            "train": films(self.train),
            "scored": films(scored),
        }
        (self.out / "course.json").write_text(json.dumps(listing))
        return self.out / "course.json"

    def saved_masks(self, folder: Path) -> Predict:
        """Returns a `predict` for `dice`, which reads the masks that a peer wrote in `folder`."""
        return lambda case, _: with_unions(
            {n: read_mask(f"{folder}/masks/{n}/{case.id}.png") for n in self.structures}
        )

    def dice(self, cases: Sequence[Case], predict: Predict) -> dict[str, float]:
        """Returns the mean Dice by data set and structure, at the film's own size.

        A left and a right side are scored as their union.
        """
        outputs = Structures(tuple(self.structures))
        sides = {outputs.names[side] for pair in outputs.unions.values() for side in pair}
        scores = collections.defaultdict(list)
        for case in cases:
            film, truth = load_film(case)
            masks = predict(case, film)
            for name in (name for name in outputs.supervised if name not in sides):
                dice = overlap(masks[name], truth[name])["dice"]
                scores[f"{case.dataset} {name}"].append(dice)
        return {key: float(np.mean(values)) for key, values in scores.items()}

    def _disturb(self, case: Case, kind: str, degrees: float, shift: float, gamma: float) -> Case:
        """Returns a disturbed copy of a case, whose files are written unless they exist."""

        def move(pixels: np.ndarray) -> np.ndarray:
            greys = np.rint(255 * pixels).astype(np.uint8)
            return geometry.rotate_and_shift(greys, degrees=degrees, right=shift, down=shift)

        name = f"{kind.split()[0]}/{case.id}"
        image = self.out / "disturbed" / "images" / f"{name}.png"
        paths = {s: self.out / "disturbed" / "masks" / s / f"{name}.png" for s in self.structures}
        if not image.exists():
            film, truth = load_film(case)
            for structure, path in paths.items():
                write_mask(path, move(truth[structure]) > 127)
            image.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(move(film.pixels**gamma)).save(image, compress_level=1)
        masks = {structure: str(path) for structure, path in paths.items()}
        dataset = f"{kind}: {case.dataset}"
        return dataclasses.replace(case, id=name, dataset=dataset, image=str(image), masks=masks)
