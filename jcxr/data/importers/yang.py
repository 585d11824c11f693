"""The outlines that Yang et al. (2022) drew on the Shenzhen set, in the classes that jcxr uses."""

import dataclasses
import re
from collections.abc import Callable

from jcxr.data.folder import list_cases, refuse
from jcxr.data.importers import polygons, published
from jcxr.data.importers.items import Drawn, Item, Listing, Request, Shape

# By the first words of Yang's labels. Every outline is a `lesion` too.
CLASSES = {
    "small_infiltrate": "infiltration",
    "moderate_infiltrate": "infiltration",
    "clustered_nodule": "infiltration",
    "linear_density": "infiltration",
    "severe_infiltrate": "opacity",
}
_STRUCTURES = ("lesion", *dict.fromkeys(CLASSES.values()))


def yang(request: Request) -> Listing:
    """A normal film is free of lesions. Another film that the outlines leave out is unlabelled.

    If the films lie in a data set folder, they keep their rows of its `cases.csv`.
    """
    outlines = polygons.via(dataclasses.replace(request, labels=()))
    drawers = {item.image.name: item.draw for item in outlines.items}
    folder = request.images or (
        request.source if request.source.is_dir() else request.source.parent
    )
    faults, rows = list[str](), {}
    if (folder / "cases.csv").exists():
        rows = {case.id: case.columns for case in list_cases(folder, faults)}
    refuse(faults)
    items = []
    for item in published.shenzhen(Request(folder)).items:
        draw = drawers.get(item.image.name)
        checked = _STRUCTURES if draw or item.id.endswith("_0") else ()
        columns = {**item.columns, **rows.get(item.id, {}), "id": item.id}
        items.append(Item(item.id, item.image, _classified(draw), columns, checked))
    return Listing(items, outlines.failures)


def _classified(draw: Callable[[Shape], Drawn] | None) -> Callable[[Shape], Drawn]:
    def classified(shape: Shape) -> Drawn:
        for label, mask in draw(shape) if draw else ():
            yield "lesion", mask
            if kind := CLASSES.get("_".join(re.findall("[a-z]+", label)[:2])):
                yield kind, mask

    return classified
