"""Lays out the bundled model's data sets, with outlines and borders from `annotations/`.

    python launch/default_data.py DATA OUT [COCO.json...]

Each folder of OUT links to the films and masks of its namesake in DATA. It gains the outlines that
the COCO files have for its films, and a `cases.csv` that is fit to learn the film checks from.
"""

import collections
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jcxr.data.folder import load_datasets, new_dataset
from jcxr.data.importers import regions
from jcxr.io.masks import encode_mask
from jcxr.io.tables import format_table, load_table

SETS = (
    *("wingspan", "montgomery", "shenzhen", "hannover"),
    *("nih", "clinic", "children", "not_frontal"),
)
_BORDERS = Path(__file__).parents[1] / "annotations/nih_borders.csv"

Outlines = dict[str, dict[str, list[np.ndarray]]]  # Polygons by film id, and then by structure.


def read_outlines(paths: Sequence[Path]) -> Outlines:
    """Reads the polygons of COCO files."""
    outlines: Outlines = collections.defaultdict(lambda: collections.defaultdict(list))
    for path in paths:
        content = json.loads(path.read_text())
        names = {category["id"]: category["name"] for category in content["categories"]}
        films = {image["id"]: Path(image["file_name"]).stem for image in content["images"]}
        for each in content["annotations"]:
            polygons = map(regions.as_points, each["segmentation"])
            outlines[films[each["image_id"]]][names[each["category_id"]]] += polygons
    return outlines


def corrected_rows(folder: Path) -> list[dict[str, str]]:
    """Returns the rows of a set's `cases.csv`, with what the set states in another way or ill."""
    rows = list(load_table(folder / "cases.csv").rows.values())
    borders = {row["id"]: row for row in load_table(_BORDERS).rows.values()}
    for row in rows:
        if folder.name == "nih":
            marked = borders.get(row["id"], {})
            row |= {column: marked.get(column, "") for column in ("ctr", "heart_seen")}
        if folder.name == "clinic" and row["view"] == "PA":
            row["view"] = ""  # Many of these are bedside films.
        if folder.name == "not_frontal":
            row["view"] = "LATERAL" if row["kind"] == "lateral" else ""
            row["modality"] = "CT" if row["kind"] == "ct" else ""
    return rows


def lay_out(source: Path, out: Path, outlines: Outlines) -> None:
    """Makes the data set folder `out`."""
    with new_dataset(out) as draft:
        (draft / "images").symlink_to(source / "images")
        rows = corrected_rows(source)
        (draft / "cases.csv").write_text(format_table(list(rows[0]), rows))
        for case in load_datasets([source]):
            drawn = outlines.get(case.id, {})
            for name in {*case.masks, *drawn}:
                path = draft / "masks" / name / f"{case.id}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                if name in case.masks:
                    path.symlink_to(case.masks[name])
                    continue
                with Image.open(str(case.image)) as film:
                    shape = film.height, film.width
                parts = [regions.polygon(points, shape).mask for points in drawn[name]]
                path.write_bytes(encode_mask(np.logical_or.reduce(parts)))


def main(data: Path, out: Path, *files: Path) -> None:
    """Lays out each set that OUT lacks."""
    outlines = read_outlines(files)
    for name in SETS:
        if not (out / name).exists():
            lay_out(data.resolve() / name, out / name, outlines)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
