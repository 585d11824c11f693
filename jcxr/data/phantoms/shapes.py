"""Solids, and how far each ray of a cone beam travels through them.

Lengths are centimetres. x points to the patient's left, y to the feet and z to the front, which
faces the detector, as in a PA film.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

_SOURCE_Z, _DETECTOR_Z = -168.0, 12.0


class Ellipsoid(NamedTuple):
    """`tilt` turns it in the film's plane, in degrees, clockwise as seen on the film."""

    centre: Sequence[float] | np.ndarray
    radii: Sequence[float] | np.ndarray
    tilt: float = 0


class Tube(NamedTuple):
    """A rod along `points` (n, 3) with `radii` (n,). Its density falls towards its surface."""

    points: np.ndarray
    radii: np.ndarray


class Chord(NamedTuple):
    """Where each ray enters a solid and where it leaves. Both are zero if it misses."""

    near: np.ndarray
    far: np.ndarray

    @property
    def length(self) -> np.ndarray:
        return self.far - self.near


def union_length(chords: Sequence[Chord]) -> np.ndarray:
    """The length of each ray that lies in at least one of the solids."""
    near, far = (np.sort(np.stack(ends, -1), -1) for ends in zip(*chords, strict=True))
    gaps = np.maximum(near[..., 1:] - far[..., :-1], 0).sum(-1)
    return far[..., -1] - near[..., 0] - gaps


@dataclasses.dataclass(frozen=True)
class Beam:
    """A point source and a square detector, with the patient turned by `pose` and then shifted."""

    size: int
    field: float
    pose: Rotation
    shift: np.ndarray

    @property
    def pixel(self) -> float:
        return self.field / self.size

    def chord(self, solid: Ellipsoid) -> Chord:
        axis = (np.arange(self.size) + 0.5) * self.pixel - self.field / 2
        x, y, z = axis[None], axis[:, None], _DETECTOR_Z - _SOURCE_Z
        frame = self.pose * Rotation.from_euler("z", solid.tilt, degrees=True)
        to_ball = frame.inv().as_matrix() / np.array(solid.radii)[:, None]
        source = to_ball @ ([0, 0, _SOURCE_Z] - self._place(np.array(solid.centre, float)))
        ray = [row[0] * x + row[1] * y + row[2] * z for row in to_ball]
        square = ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2
        middle = -(ray[0] * source[0] + ray[1] * source[1] + ray[2] * source[2]) / square
        half = np.sqrt(np.maximum(middle**2 - (source @ source - 1) / square, 0))
        scale = np.sqrt(x**2 + y**2 + z**2) * (half > 0)
        return Chord(*(((middle + sign * half) * scale).astype(np.float32) for sign in (-1, 1)))

    def thickness(self, tubes: Sequence[Tube]) -> np.ndarray:
        """The summed thickness of `tubes`, each drawn as a close string of balls."""
        total = np.zeros(self.size**2)
        balls = np.concatenate([_balls(tube, self.pixel) for tube in tubes])
        points = self._place(balls[:, :3])
        zoom = (_DETECTOR_Z - _SOURCE_Z) / (points[:, 2] - _SOURCE_Z) / self.pixel
        centres = points[:, :2] * zoom[:, None] + self.size / 2 - 0.5
        # A ball thinner than a pixel is spread over one, with the same mass.
        radii = np.maximum(balls[:, 3] * zoom, 1)
        density = 0.75 * balls[:, 4] * (balls[:, 3] * zoom) ** 2 / radii**3
        reaches = np.ceil(radii).astype(int)
        for reach in np.unique(reaches):
            some = reaches == reach
            x, y = centres[some].T[:, :, None, None]
            offsets = np.arange(-reach, reach + 1)
            column, row = np.rint(x) + offsets, np.rint(y) + offsets[:, None]
            inside = radii[some, None, None] ** 2 - (column - x) ** 2 - (row - y) ** 2
            depth = 2 * np.sqrt(np.maximum(inside, 0)) * density[some, None, None]
            seen = (column >= 0) & (column < self.size) & (row >= 0) & (row < self.size)
            index = (row * self.size + column).astype(int)
            total += np.bincount(index[seen], depth[seen], len(total))
        return total.reshape(self.size, self.size)

    def _place(self, points: np.ndarray) -> np.ndarray:
        return self.pose.apply(points) + self.shift


def _balls(tube: Tube, pixel: float) -> np.ndarray:
    """Rows of x, y, z, radius and the length of tube that the ball stands for."""
    along = np.r_[0, np.linalg.norm(np.diff(tube.points, axis=0), axis=1).cumsum()]
    count = int(along[-1] / max(tube.radii.min() / 4, pixel / 2)) + 1
    at = (np.arange(count) + 0.5) * along[-1] / count
    columns = [np.interp(at, along, values) for values in (*tube.points.T, tube.radii)]
    return np.stack([*columns, np.full(count, along[-1] / count)], axis=1)
