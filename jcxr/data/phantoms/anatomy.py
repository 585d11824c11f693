"""Draws the anatomy of a random chest, as solids in the coordinates of `shapes`.

Throughout, `side` is +1 for the patient's left and -1 for the right, `width_scale` is the chest's
width relative to a standard one, and `depth` is half its depth from front to back.
"""

import dataclasses

import numpy as np
from scipy.interpolate import CubicSpline

from jcxr.data.phantoms.shapes import Ellipsoid, Tube

SIDES = {"left": 1, "right": -1}

# The vessels that leave each hilum: the angle below the horizontal in degrees, and the radius.
_HILAR_VESSELS = ((-68, 0.3), (-38, 0.3), (-5, 0.28), (28, 0.34), (52, 0.44), (70, 0.5))


@dataclasses.dataclass(frozen=True)
class ChestAnatomy:
    """Holds the solids of one chest, with paired organs under "left" and "right".

    A lung is its pleural cavity, less the heart, the mediastinum and the abdomen below the
    diaphragm.
    """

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


def random_chest(rng: np.random.Generator) -> ChestAnatomy:
    """Draws a chest of random build, with a random heart size and height of the diaphragm."""
    width_scale = rng.uniform(0.9, 1.06)
    fat = rng.uniform(0, 2.2)
    right_dome_y = rng.uniform(4, 8)  # The top of the right hemidiaphragm.
    left_dome_y = right_dome_y + rng.uniform(0.5, 2.2)
    depth = rng.uniform(8.5, 10.5)
    gas_radius = rng.uniform(0.6, 2.4)
    cavities = {
        name: Ellipsoid((side * 6.4 * width_scale, 5, 0), (7.3 * width_scale, 18, depth), -side * 7)
        for name, side in SIDES.items()
    }
    stomach_gas = Ellipsoid(
        centre=(6.8 * width_scale, left_dome_y + 2.6, 2),
        radii=(1.3 * gas_radius, 0.7 * gas_radius, gas_radius),
    )
    return ChestAnatomy(
        body=_body(rng, width_scale, depth, fat),
        cavities=cavities,
        heart=_heart(rng, width_scale, right_dome_y),
        mediastinum=_mediastinum(rng),
        abdomen=_abdomen(width_scale, depth, {"left": left_dome_y, "right": right_dome_y}),
        stomach_gas=stomach_gas,
        airways=_airways(),
        vessels={name: _vessels(rng, side, width_scale) for name, side in SIDES.items()},
        ribs=_ribs(rng, width_scale, depth),
        clavicles=_clavicles(rng, width_scale),
        spine=_spine(rng, depth),
        shoulders=_shoulders(width_scale),
    )


def random_lesions(rng: np.random.Generator) -> list[Ellipsoid]:
    """Draws one to three opacities in the upper lungs, each a cluster of five lobules."""
    lobules = []
    for _ in range(rng.integers(1, 4)):
        side = rng.choice([-1, 1])
        centre = np.array([side * rng.uniform(5.5, 8.5), rng.uniform(-7.5, 0), 0])
        radius = rng.uniform(0.5, 1.5)
        for _ in range(5):
            offset = rng.normal(0, radius / 2, 3)
            lobules.append(Ellipsoid(centre + offset, radius * rng.uniform(0.5, 1.1, 3)))
    return lobules


def _spline_tube(knots: list | np.ndarray, radii: list[float] | np.ndarray) -> Tube:
    """Returns a smooth tube through `knots` (N, 3), with `radii` spaced evenly along it."""
    samples = np.linspace(0, 1, 24)
    curve = CubicSpline(np.linspace(0, 1, len(knots)), knots)
    return Tube(curve(samples), np.interp(samples, np.linspace(0, 1, len(radii)), radii))


def _body(
    rng: np.random.Generator, width_scale: float, depth: float, fat: float
) -> list[Ellipsoid]:
    """Draws the soft tissue: the trunk and neck, and each shoulder, chest wall, arm and breast."""
    breast_depth = rng.choice([0, 1]) * rng.uniform(0.5, 2) + 2
    trunk_depth = depth + 4.5 + fat
    body = [
        Ellipsoid((0, 12, 0), (16.6 * width_scale + fat / 2, 29, trunk_depth)),
        Ellipsoid((0, -20, 0), (5.5 + fat / 3, 18, 6)),
    ]
    for side in SIDES.values():
        shoulder = Ellipsoid((side * 9, -9.5, 0), (13 * width_scale, 5.6, 7 + fat / 2), side * 8)
        wall = Ellipsoid((side * 11 * width_scale, -3, 0), (6 + fat / 2, 11, 8 + fat / 2))
        arm = Ellipsoid(
            (side * (19.5 * width_scale + 1), -1, 0), (3.8 + fat / 3, 14, 4), -side * 12
        )
        breast = Ellipsoid(
            (side * 9 * width_scale, 2, 0.72 * trunk_depth - 2), (7, 7.5, breast_depth + 1)
        )
        body += [shoulder, wall, arm, breast]
    return body


def _heart(rng: np.random.Generator, width_scale: float, right_dome_y: float) -> list[Ellipsoid]:
    """Draws the ventricles, which point down and to the left, and the right atrium."""
    scale = rng.uniform(0.92, 1.42) * width_scale
    shift = rng.uniform(-0.4, 0.8)
    tilt = rng.uniform(25, 42)
    y = right_dome_y - 1.2
    ventricles = Ellipsoid((2.3 * scale + shift, y, 4), (6 * scale, 4.5 * scale, 5), tilt)
    right_atrium = Ellipsoid((-1.2 * scale + shift, y - 0.5, 3), (3.2 * scale, 4.6, 4))
    return [ventricles, right_atrium]


def _mediastinum(rng: np.random.Generator) -> list[Ellipsoid]:
    """Draws the tissue between the lungs, and the bulges of the great vessels."""
    midline = Ellipsoid((0, 0, -2), (rng.uniform(1.9, 2.4), 45, 9))
    right_border = Ellipsoid((-0.8, -2, 2), (rng.uniform(2.1, 2.8), 7.5, 4))
    aortic_knob = Ellipsoid((rng.uniform(1.7, 2.4), rng.uniform(-6.2, -5), -1), (1.8, 1.9, 5))
    descending_aorta = Ellipsoid((1.9, 3, -4), (1.5, 11, 1.6), 3)
    pulmonary_trunk = Ellipsoid((2, -1, 1), (2.3, 3.6, 3), -20)
    return [midline, right_border, aortic_knob, descending_aorta, pulmonary_trunk]


def _abdomen(width_scale: float, depth: float, dome_y: dict[str, float]) -> list[Ellipsoid]:
    """Returns the two domes of the diaphragm, whose tops are at `dome_y`, and all below them."""
    radii = (9 * width_scale, 8, depth + 4)
    domes = [
        Ellipsoid((side * 6.3 * width_scale, dome_y[name] + 8, 1), radii, side * 9)
        for name, side in SIDES.items()
    ]
    return [*domes, Ellipsoid((0, dome_y["right"] + 23, 0), (40, 14, 40))]


def _airways() -> list[Tube]:
    """Returns the trachea and the two main bronchi."""
    carina = (-0.3, -4, 0)
    trachea = _spline_tube([(0, -21, 2), (0, -10, 1), carina], [1, 0.95])
    bronchi = [
        _spline_tube([carina, (side * 1.8, -2.4, 0), (side * 4, 0, 0)], [0.7, 0.4])
        for side in SIDES.values()
    ]
    return [trachea, *bronchi]


def _vessels(rng: np.random.Generator, side: int, width_scale: float) -> list[Tube]:
    """Draws one lung's vessels, as a tree that forks from the hilum outwards."""
    tubes = []

    def grow(start: np.ndarray, direction: np.ndarray, length: float, radius: float) -> None:
        direction = direction / np.linalg.norm(direction)
        end = start + direction * length
        bend = (start + end) / 2 + rng.normal(0, length / 14, 3)
        tubes.append(Tube(np.array([start, bend, end]), radius * np.array([1, 0.86, 0.72])))
        if radius > 0.12:
            fork = rng.normal(0, 0.3, 3)
            for sign in (1, -1):
                grow(end, direction + sign * fork, length * rng.uniform(0.6, 0.9), radius * 0.68)

    hilum = np.array([side * 3.4 * width_scale, -1.2 - 0.6 * side, 0])
    for degrees, radius in _HILAR_VESSELS:
        angle = np.radians(degrees + rng.normal(0, 6))
        direction = np.array([side * np.cos(angle), np.sin(angle), rng.normal(0, 0.3)])
        grow(hilum + rng.normal(0, 0.4, 3), direction, 1.6 + 4.5 * radius, radius)
    return tubes


def _ribs(rng: np.random.Generator, width_scale: float, depth: float) -> list[Tube]:
    """Draws eleven pairs of ribs, which round the lungs from the spine and slope down in front."""
    spacing = rng.uniform(2.15, 2.45)
    max_drop = rng.uniform(5.5, 7.5)
    radius = rng.uniform(0.55, 0.7)
    radii = [0.75 * radius, radius, 0.95 * radius, 0.6 * radius]
    ribs = []
    for index in range(11):
        top_y = -13.2 + spacing * index * (0.8 + 0.02 * index)
        drop = max_drop * min(0.55 + 0.15 * index, 1)
        wall_y = top_y + 0.5 * drop  # Where the rib passes the side of the chest.
        girth = np.sqrt(max(1 - ((min(wall_y, 7) - 5) / 18.3) ** 2, 0.05))
        wall_x = width_scale * (6.4 + 7.6 * girth) + 0.11 * (min(wall_y, 9) - 5) + 0.2
        knots = [
            (1.6, 0.2, -0.7),
            (0.45 * wall_x, -0.1, -0.95),
            (0.85 * wall_x, 0.2 * drop, -0.6),
            (wall_x, 0.5 * drop, 0),
            (0.88 * wall_x, 0.8 * drop, 0.55),
        ]
        if index < 8:  # The lowest ribs stop short of the front.
            knots.append((0.55 * wall_x, 1.08 * drop, 0.9))
        for side in SIDES.values():
            offset = (0, top_y + rng.normal(0, 0.1), 0)
            ribs.append(_spline_tube(np.array(knots) * (side, 1, depth * girth) + offset, radii))
    return ribs


def _clavicles(rng: np.random.Generator, width_scale: float) -> dict[str, Tube]:
    """Draws the two clavicles, which rise from the sternum towards the shoulders."""
    medial_y = rng.uniform(-9.6, -8)
    rise = rng.uniform(2, 4.5)
    radii = rng.uniform(0.62, 0.8) * np.array([1.4, 1, 0.9, 0.9, 1.05])
    clavicles = {}
    for name, side in SIDES.items():
        x = side * width_scale * np.linspace(2.2, 15, 5)
        y = medial_y - (rise + rng.normal(0, 0.3)) * np.array([0, 0.3, 0.52, 0.85, 1])
        z = [6, 6, 4, 1, 0]
        clavicles[name] = _spline_tube(np.c_[x, y, z], radii)
    return clavicles


def _spine(rng: np.random.Generator, depth: float) -> list[Tube]:
    """Draws vertebral bodies with discs between them, and their spinous processes."""
    sway = rng.normal(0, 0.3)
    z = -0.6 * depth
    tubes = []
    for y in np.arange(-22, 22, 2.3) + rng.uniform(0, 2.3):
        x = sway * np.sin(y / 7)
        half_width = 1.55 + 0.015 * y
        # A vertebral body is three rods across, of which the two end plates are thicker.
        for offset, radius in ((-0.5, 0.6), (0, 0.5), (0.5, 0.6)):
            ends = np.array([(x - half_width, y + offset, z), (x + half_width, y + offset, z)])
            tubes.append(Tube(ends, np.full(2, radius)))
        tubes.append(Tube(np.array([(x, y, z - 2), (x, y + 1.2, z - 4)]), np.full(2, 0.35)))
    return tubes


def _shoulders(width_scale: float) -> list[Ellipsoid]:
    """Returns the head and shaft of each humerus, and the blade and spine of each scapula."""
    bones = []
    for side in SIDES.values():
        bones += [
            Ellipsoid((side * 17.6 * width_scale, -10.3, 0), (2.3, 2.3, 1.6)),
            Ellipsoid((side * (18.6 * width_scale + 0.8), -2, 0), (1.2, 11, 1.2), -side * 12),
            Ellipsoid((side * 13.8 * width_scale, -6, -6), (3, 6.5, 0.45), side * 14),
            Ellipsoid((side * 14 * width_scale, -11.8, -5), (3.8, 0.7, 0.6), -side * 18),
        ]
    return bones
