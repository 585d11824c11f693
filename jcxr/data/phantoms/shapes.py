"""Defines simple solids, and computes how far each ray of a cone beam travels through them.

Lengths are in centimetres. x points to the patient's left, y to the feet and z to the front, which
faces the detector, as in a PA film.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

_SOURCE_Z = -168.0
_DETECTOR_Z = 12.0
_SOURCE_TO_DETECTOR = _DETECTOR_Z - _SOURCE_Z


class Ellipsoid(NamedTuple):
    """Describes a solid ellipsoid.

    Attributes:
        centre: (3,), its x, y and z.
        radii: (3,), its semi-axes along x, y and z, before it is tilted.
        tilt: its rotation in the film's plane, in degrees, clockwise as seen on the film.
    """

    centre: Sequence[float] | np.ndarray
    radii: Sequence[float] | np.ndarray
    tilt: float = 0


class Tube(NamedTuple):
    """Describes a bent rod whose density falls towards its surface.

    Attributes:
        points: (N, 3), its centre line.
        radii: (N,), its radius at each of `points`.
    """

    points: np.ndarray
    radii: np.ndarray


class Chord(NamedTuple):
    """Holds where each ray enters a solid and where it leaves, as distances from the source.

    Attributes:
        near: (size, size), where the ray to each pixel enters; zero if it misses the solid.
        far: (size, size), where it leaves; zero if it misses the solid.
    """

    near: np.ndarray
    far: np.ndarray

    @property
    def length(self) -> np.ndarray:
        """Returns the path length of each ray inside the solid."""
        return self.far - self.near


def union_length(chords: Sequence[Chord]) -> np.ndarray:
    """Returns the path length of each ray through several solids, counting overlaps once."""
    near = np.sort(np.stack([chord.near for chord in chords], -1), -1)
    far = np.sort(np.stack([chord.far for chord in chords], -1), -1)
    gaps = np.maximum(near[..., 1:] - far[..., :-1], 0).sum(-1)
    return far[..., -1] - near[..., 0] - gaps


@dataclasses.dataclass(frozen=True)
class ConeBeam:
    """Projects solids from a point source onto a square detector.

    Attributes:
        size: the detector's side, in pixels.
        field_of_view: the detector's side, in centimetres.
        pose: the rotation of the patient about the origin.
        shift: (3,), the translation of the patient, which follows the rotation.
    """

    size: int
    field_of_view: float
    pose: Rotation
    shift: np.ndarray

    @property
    def pixel_size(self) -> float:
        """Returns the side of one detector pixel, in centimetres."""
        return self.field_of_view / self.size

    def chord(self, solid: Ellipsoid) -> Chord:
        """Intersects the ray to each pixel with an ellipsoid, giving float32 distances."""
        pixel_centres = (np.arange(self.size) + 0.5) * self.pixel_size - self.field_of_view / 2
        x = pixel_centres[None]
        y = pixel_centres[:, None]
        z = _SOURCE_TO_DETECTOR
        rotation = self.pose * Rotation.from_euler("z", solid.tilt, degrees=True)
        to_unit_ball = rotation.inv().as_matrix() / np.array(solid.radii)[:, None]
        source = to_unit_ball @ ([0, 0, _SOURCE_Z] - self._posed(np.array(solid.centre, float)))
        ray = [row[0] * x + row[1] * y + row[2] * z for row in to_unit_ball]
        # The roots of |source + t ray| = 1 are t = middle - half_width and middle + half_width.
        squared_norm = ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2
        middle = -(ray[0] * source[0] + ray[1] * source[1] + ray[2] * source[2]) / squared_norm
        half_width = np.sqrt(np.maximum(middle**2 - (source @ source - 1) / squared_norm, 0))
        ray_length = np.sqrt(x**2 + y**2 + z**2) * (half_width > 0)
        near = (middle - half_width) * ray_length
        far = (middle + half_width) * ray_length
        return Chord(near.astype(np.float32), far.astype(np.float32))

    def thickness(self, tubes: Sequence[Tube]) -> np.ndarray:
        """Returns the summed thickness of `tubes` over each pixel, (size, size), in centimetres.

        Each tube is projected as a string of closely spaced balls.
        """
        total = np.zeros(self.size**2)
        balls = np.concatenate([_sample_balls(tube, self.pixel_size) for tube in tubes])
        points = self._posed(balls[:, :3])
        pixels_per_cm = _SOURCE_TO_DETECTOR / (points[:, 2] - _SOURCE_Z) / self.pixel_size
        centres = points[:, :2] * pixels_per_cm[:, None] + self.size / 2 - 0.5
        projected_radii = balls[:, 3] * pixels_per_cm
        # A ball thinner than a pixel is spread over one, with the same mass.
        radii = np.maximum(projected_radii, 1)
        density = 0.75 * balls[:, 4] * projected_radii**2 / radii**3
        # Balls whose shadows fit the same square window are projected together.
        window_radii = np.ceil(radii).astype(int)
        for window_radius in np.unique(window_radii):
            group = window_radii == window_radius
            x, y = centres[group].T[:, :, None, None]
            offsets = np.arange(-window_radius, window_radius + 1)
            column = np.rint(x) + offsets
            row = np.rint(y) + offsets[:, None]
            half_chord_squared = radii[group, None, None] ** 2 - (column - x) ** 2 - (row - y) ** 2
            depth = 2 * np.sqrt(np.maximum(half_chord_squared, 0)) * density[group, None, None]
            on_detector = (column >= 0) & (column < self.size) & (row >= 0) & (row < self.size)
            indices = (row * self.size + column).astype(int)
            total += np.bincount(indices[on_detector], depth[on_detector], len(total))
        return total.reshape(self.size, self.size)

    def _posed(self, points: np.ndarray) -> np.ndarray:
        """Maps `points` (..., 3) from the patient's coordinates to the beam's."""
        return self.pose.apply(points) + self.shift


def _sample_balls(tube: Tube, pixel_size: float) -> np.ndarray:
    """Samples evenly spaced balls along a tube.

    Returns:
        (N, 5): each ball's x, y, z and radius, and the length of tube that it stands for.
    """
    segment_lengths = np.linalg.norm(np.diff(tube.points, axis=0), axis=1)
    arc_lengths = np.r_[0, segment_lengths.cumsum()]
    length = arc_lengths[-1]
    count = int(length / max(tube.radii.min() / 4, pixel_size / 2)) + 1
    positions = (np.arange(count) + 0.5) * length / count
    columns = [np.interp(positions, arc_lengths, values) for values in (*tube.points.T, tube.radii)]
    return np.stack([*columns, np.full(count, length / count)], axis=1)
