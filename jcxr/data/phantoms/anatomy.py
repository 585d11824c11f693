"""A random chest, as solids in the coordinates of `shapes`. Side +1 is the patient's left."""

import dataclasses

import numpy as np
from scipy.interpolate import CubicSpline

from jcxr.data.phantoms.shapes import Ellipsoid, Tube

SIDES = {"left": 1, "right": -1}


@dataclasses.dataclass(frozen=True)
class Chest:
    """A lung is its cavity, less the heart, the mediastinum and the abdomen below the diaphragm."""

    body: list[Ellipsoid]
    cavities: dict[str, Ellipsoid]
    heart: list[Ellipsoid]
    mediastinum: list[Ellipsoid]
    abdomen: list[Ellipsoid]
    stomach_gas: Ellipsoid
    airways: list[Tube]
    vessels: dict[str, list[Tube]]
    ribs: list[Tube]
    clavicles: dict[str, Tube]
    spine: list[Tube]
    shoulders: list[Ellipsoid]


def random_chest(rng: np.random.Generator) -> Chest:
    width, fat = rng.uniform(0.9, 1.06), rng.uniform(0, 2.2)
    dome = rng.uniform(4, 8)  # The top of the right hemidiaphragm.
    domes = {"right": dome, "left": dome + rng.uniform(0.5, 2.2)}
    depth = rng.uniform(8.5, 10.5)
    cavities = {
        name: Ellipsoid((side * 6.4 * width, 5, 0), (7.3 * width, 18, depth), -side * 7)
        for name, side in SIDES.items()
    }
    abdomen = [
        Ellipsoid((side * 6.3 * width, domes[name] + 8, 1), (9 * width, 8, depth + 4), side * 9)
        for name, side in SIDES.items()
    ]
    gas = rng.uniform(0.6, 2.4)
    return Chest(
        body=_body(rng, width, depth, fat),
        cavities=cavities,
        heart=_heart(rng, width, dome),
        mediastinum=[
            Ellipsoid((0, 0, -2), (rng.uniform(1.9, 2.4), 45, 9)),
            Ellipsoid((-0.8, -2, 2), (rng.uniform(2.1, 2.8), 7.5, 4)),
            Ellipsoid((rng.uniform(1.7, 2.4), rng.uniform(-6.2, -5), -1), (1.8, 1.9, 5)),
            Ellipsoid((1.9, 3, -4), (1.5, 11, 1.6), 3),
            Ellipsoid((2, -1, 1), (2.3, 3.6, 3), -20),
        ],
        abdomen=[*abdomen, Ellipsoid((0, dome + 23, 0), (40, 14, 40))],
        stomach_gas=Ellipsoid((6.8 * width, domes["left"] + 2.6, 2), (1.3 * gas, 0.7 * gas, gas)),
        airways=[
            _tube([(0, -21, 2), (0, -10, 1), (-0.3, -4, 0)], 1, 0.95),
            *(_tube([(-0.3, -4, 0), (s * 1.8, -2.4, 0), (s * 4, 0, 0)], 0.7, 0.4) for s in (1, -1)),
        ],
        vessels={name: _vessels(rng, side, width) for name, side in SIDES.items()},
        ribs=_ribs(rng, width, depth),
        clavicles=_clavicles(rng, width),
        spine=_spine(rng, depth),
        shoulders=[
            bone
            for side in SIDES.values()
            for bone in (
                Ellipsoid((side * 17.6 * width, -10.3, 0), (2.3, 2.3, 1.6)),
                Ellipsoid((side * (18.6 * width + 0.8), -2, 0), (1.2, 11, 1.2), -side * 12),
                Ellipsoid((side * 13.8 * width, -6, -6), (3, 6.5, 0.45), side * 14),
                Ellipsoid((side * 14 * width, -11.8, -5), (3.8, 0.7, 0.6), -side * 18),
            )
        ],
    )


def random_lesions(rng: np.random.Generator) -> list[Ellipsoid]:
    """One to three opacities in the upper lungs, each a cluster of lobules."""
    lesions = []
    for _ in range(rng.integers(1, 4)):
        centre = np.array([rng.choice([-1, 1]) * rng.uniform(5.5, 8.5), rng.uniform(-7.5, 0), 0])
        reach = rng.uniform(0.5, 1.5)
        lesions += [
            Ellipsoid(centre + rng.normal(0, reach / 2, 3), reach * rng.uniform(0.5, 1.1, 3))
            for _ in range(5)
        ]
    return lesions


def _tube(knots: list | np.ndarray, *radii: float) -> Tube:
    """A smooth tube through `knots`, with `radii` spaced evenly along it."""
    along = np.linspace(0, 1, 24)
    curve = CubicSpline(np.linspace(0, 1, len(knots)), knots)
    return Tube(curve(along), np.interp(along, np.linspace(0, 1, len(radii)), radii))


def _body(rng: np.random.Generator, width: float, depth: float, fat: float) -> list[Ellipsoid]:
    breast = rng.choice([0, 1]) * rng.uniform(0.5, 2) + 2
    body = [
        Ellipsoid((0, 12, 0), (16.6 * width + fat / 2, 29, depth + 4.5 + fat)),
        Ellipsoid((0, -20, 0), (5.5 + fat / 3, 18, 6)),
    ]
    for side in SIDES.values():
        body += [
            Ellipsoid((side * 9, -9.5, 0), (13 * width, 5.6, 7 + fat / 2), side * 8),
            Ellipsoid((side * 11 * width, -3, 0), (6 + fat / 2, 11, 8 + fat / 2)),
            Ellipsoid((side * (19.5 * width + 1), -1, 0), (3.8 + fat / 3, 14, 4), -side * 12),
            Ellipsoid((side * 9 * width, 2, 0.72 * (depth + 4.5 + fat) - 2), (7, 7.5, breast + 1)),
        ]
    return body


def _heart(rng: np.random.Generator, width: float, dome: float) -> list[Ellipsoid]:
    """The ventricles, which point down and to the left, and the right atrium."""
    size, shift = rng.uniform(0.92, 1.42) * width, rng.uniform(-0.4, 0.8)
    level = dome - 1.2
    return [
        Ellipsoid((2.3 * size + shift, level, 4), (6 * size, 4.5 * size, 5), rng.uniform(25, 42)),
        Ellipsoid((-1.2 * size + shift, level - 0.5, 3), (3.2 * size, 4.6, 4)),
    ]


def _vessels(rng: np.random.Generator, side: int, width: float) -> list[Tube]:
    """A tree that forks from the hilum outwards."""
    tubes = []

    def grow(start: np.ndarray, heading: np.ndarray, length: float, radius: float) -> None:
        heading = heading / np.linalg.norm(heading)
        end = start + heading * length
        bend = (start + end) / 2 + rng.normal(0, length / 14, 3)
        tubes.append(Tube(np.array([start, bend, end]), radius * np.array([1, 0.86, 0.72])))
        if radius > 0.12:
            fork = rng.normal(0, 0.3, 3)
            for sign in (1, -1):
                grow(end, heading + sign * fork, length * rng.uniform(0.6, 0.9), radius * 0.68)

    hilum = np.array([side * 3.4 * width, -1.2 - 0.6 * side, 0])
    for degrees, radius in ((-68, 0.3), (-38, 0.3), (-5, 0.28), (28, 0.34), (52, 0.44), (70, 0.5)):
        angle = np.radians(degrees + rng.normal(0, 6))
        heading = np.array([side * np.cos(angle), np.sin(angle), rng.normal(0, 0.3)])
        grow(hilum + rng.normal(0, 0.4, 3), heading, 1.6 + 4.5 * radius, radius)
    return tubes


def _ribs(rng: np.random.Generator, width: float, depth: float) -> list[Tube]:
    """Each leaves the spine, rounds the lung's outer wall and slopes down to the front."""
    gap, slope, radius = rng.uniform(2.15, 2.45), rng.uniform(5.5, 7.5), rng.uniform(0.55, 0.7)
    ribs = []
    for number in range(11):
        top = -13.2 + gap * number * (0.8 + 0.02 * number)
        drop = slope * min(0.55 + 0.15 * number, 1)
        wall = top + 0.5 * drop  # The height at which it passes the side of the chest.
        girth = np.sqrt(max(1 - ((min(wall, 7) - 5) / 18.3) ** 2, 0.05))
        reach = width * (6.4 + 7.6 * girth) + 0.11 * (min(wall, 9) - 5) + 0.2
        for side in SIDES.values():
            knots = [
                (1.6, 0.2, -0.7),
                (0.45 * reach, -0.1, -0.95),
                (0.85 * reach, 0.2 * drop, -0.6),
                (reach, 0.5 * drop, 0),
                (0.88 * reach, 0.8 * drop, 0.55),
                (0.55 * reach, 1.08 * drop, 0.9),
            ][: 6 if number < 8 else 5]
            points = np.array(knots) * (side, 1, depth * girth) + (0, top + rng.normal(0, 0.1), 0)
            ribs.append(_tube(points, 0.75 * radius, radius, 0.95 * radius, 0.6 * radius))
    return ribs


def _clavicles(rng: np.random.Generator, width: float) -> dict[str, Tube]:
    level, rise, radius = rng.uniform(-9.6, -8), rng.uniform(2, 4.5), rng.uniform(0.62, 0.8)
    clavicles = {}
    for name, side in SIDES.items():
        heights = level - (rise + rng.normal(0, 0.3)) * np.array([0, 0.3, 0.52, 0.85, 1])
        knots = np.c_[side * width * np.linspace(2.2, 15, 5), heights, [6, 6, 4, 1, 0]]
        clavicles[name] = _tube(knots, *radius * np.array([1.4, 1, 0.9, 0.9, 1.05]))
    return clavicles


def _spine(rng: np.random.Generator, depth: float) -> list[Tube]:
    """Vertebral bodies with discs between them, and their spinous processes."""
    sway, tubes = rng.normal(0, 0.3), []
    for y in np.arange(-22, 22, 2.3) + rng.uniform(0, 2.3):
        x, z, half = sway * np.sin(y / 7), -0.6 * depth, 1.55 + 0.015 * y
        for plate in (-0.5, 0, 0.5):
            ends = np.array([(x - half, y + plate, z), (x + half, y + plate, z)])
            tubes.append(Tube(ends, np.full(2, 0.6 if plate else 0.5)))
        tubes.append(Tube(np.array([(x, y, z - 2), (x, y + 1.2, z - 4)]), np.full(2, 0.35)))
    return tubes
