"""Simulates the radiograph of a random chest, with exact masks.

Exposure follows the Beer-Lambert law, I = I0 exp(-sum of attenuation coefficient times path).
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jcxr.data.phantoms.anatomy import ChestAnatomy, random_chest, random_lesions
from jcxr.data.phantoms.shapes import ConeBeam, Ellipsoid, Tube, union_length
from jcxr.imaging.morphology import bounding_box, remove_small_components

# Linear attenuation coefficients per centimetre, near 70 keV.
_MU_TISSUE = 0.19
_MU_LUNG = 0.045
_MU_BONE = 0.3  # What bone adds to the tissue's coefficient.


@dataclasses.dataclass(frozen=True, eq=False)
class Phantom:
    """Holds a synthetic film and its ground truth.

    Attributes:
        image: (size, size) float32, from 0 to 1.
        bone_free: the same exposure without the bones, on the same grey scale.
        masks: (size, size) bool, by structure: the heart, each lung and each clavicle.
        ctr: the cardiothoracic ratio of those masks.
    """

    image: np.ndarray
    bone_free: np.ndarray
    masks: dict[str, np.ndarray]
    ctr: float


def make_phantom(
    seed: int | Sequence[int],
    *,
    size: int = 256,
    lesions: bool = False,
    turn: Rotation | None = None,
) -> Phantom:
    """Simulates a PA film of a random chest.

    Args:
        seed: decides the anatomy, the pose, the exposure and the noise.
        size: the side of the film, in pixels.
        lesions: whether to add opacities and a `lesion` mask. The chest is the same either way.
        turn: rotates the patient away from the PA pose. Only the images mean anything then, and
            not the masks or the CTR.
    """
    rng, lesion_rng = np.random.default_rng(seed).spawn(2)
    chest = random_chest(rng)
    beam = _random_beam(rng, size, turn)
    soft_tissue, masks = _project_soft_tissue(beam, chest, rng)
    lungs = masks["left_lung"] | masks["right_lung"]
    if lesions:
        lesion_depth = _path_length(beam, random_lesions(lesion_rng)) * lungs
        soft_tissue += (_MU_TISSUE - _MU_LUNG) * lesion_depth
        masks["lesion"] = lesion_depth > 0
    bone_thickness, clavicle_masks = _project_bones(beam, chest)
    masks |= clavicle_masks
    with_bones = soft_tissue + _MU_BONE * rng.uniform(0.85, 1.2) * bone_thickness
    image, bone_free = _expose([with_bones, soft_tissue], beam, rng)
    ctr = _mask_width(masks["heart"]) / max(_mask_width(lungs), 1)
    return Phantom(image, bone_free, masks, float(ctr))


def _random_beam(rng: np.random.Generator, size: int, turn: Rotation | None) -> ConeBeam:
    """Draws a field of view, and small errors in the patient's positioning."""
    pose = Rotation.from_euler("xyz", rng.normal(0, [2.5, 3, 2]), degrees=True)
    if turn is not None:
        pose = pose * turn
    field_of_view = rng.uniform(35, 39)
    shift = rng.normal([0, -0.5, 0], [0.6, 0.7, 0])
    return ConeBeam(size, field_of_view, pose, shift)


def _project_soft_tissue(
    beam: ConeBeam, chest: ChestAnatomy, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns the attenuation of all but the bones, and the masks of the heart and lungs.

    The masks are as radiologists draw them: without the lung that other organs hide.
    """
    organ_chords = [beam.chord(part) for part in (*chest.heart, *chest.mediastinum, *chest.abdomen)]
    organs = union_length(organ_chords)
    tissue = _path_length(beam, chest.body) - 0.8 * beam.chord(chest.stomach_gas).length
    tissue -= 1.2 * beam.thickness(chest.airways)
    masks = {"heart": _path_length(beam, chest.heart) > 0}
    texture = ndimage.gaussian_filter(rng.standard_normal(tissue.shape), 0.16 / beam.pixel_size)
    attenuation = _MU_TISSUE * tissue
    for side, cavity in chest.cavities.items():
        air = union_length([*organ_chords, beam.chord(cavity)]) - organs
        masks[f"{side}_lung"] = remove_small_components((air > 0) & (organs == 0))
        vessels = beam.thickness(chest.vessels[side]) * np.clip(air / 8, 0, 1)
        textured_air = air * (1 + 0.012 * texture / texture.std())
        attenuation -= (_MU_TISSUE - _MU_LUNG) * (textured_air - 2 * vessels)
    return np.maximum(attenuation, 0), masks


def _project_bones(beam: ConeBeam, chest: ChestAnatomy) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns the thickness of all bones, weighted by density, and the masks of the clavicles."""
    thickness = 0.8 * _hollow_bone_thickness(beam, chest.ribs) + 0.7 * beam.thickness(chest.spine)
    thickness += 0.4 * sum(beam.chord(bone).length for bone in chest.shoulders)
    masks = {}
    for side, clavicle in chest.clavicles.items():
        thickness += 1.3 * _hollow_bone_thickness(beam, [clavicle])
        masks[f"{side}_clavicle"] = beam.thickness([clavicle]) > 0
    return thickness, masks


def _path_length(beam: ConeBeam, solids: Sequence[Ellipsoid]) -> np.ndarray:
    """Returns the path length of each ray through the union of `solids`."""
    return union_length([beam.chord(solid) for solid in solids])


def _hollow_bone_thickness(beam: ConeBeam, tubes: Sequence[Tube]) -> np.ndarray:
    """Returns the effective thickness of bones that have a dense cortex round lighter marrow."""
    marrow = [tube._replace(radii=0.78 * tube.radii) for tube in tubes]
    return 1.5 * beam.thickness(tubes) - 1.45 * beam.thickness(marrow)


def _expose(
    attenuations: list[np.ndarray], beam: ConeBeam, rng: np.random.Generator
) -> list[np.ndarray]:
    """Turns each map of attenuation into a float32 film from 0 to 1.

    All the films share one draw of the scatter, the photon noise and the display curve.
    """
    scatter_fraction = rng.uniform(0.06, 0.14)
    photons = rng.uniform(1, 4) * 1e7 * beam.pixel_size**2
    curve_centre = np.median(attenuations[0]) - rng.uniform(0, 0.4)
    curve_slope = rng.uniform(0.9, 1.3)
    noise = rng.standard_normal(attenuations[0].shape)
    films = []
    for attenuation in attenuations:
        primary = np.exp(-ndimage.gaussian_filter(attenuation, 0.06 / beam.pixel_size))
        scatter = ndimage.uniform_filter(np.minimum(primary, 0.2), beam.size // 4)
        dose = primary + scatter_fraction * scatter
        density = -np.log(dose) + noise / np.sqrt(photons * dose)
        film = 1 / (1 + np.exp(curve_slope * (curve_centre - density)))
        films.append(film.astype(np.float32))
    return films


def _mask_width(mask: np.ndarray) -> int:
    _, columns = bounding_box(mask)
    return columns.stop - columns.start
