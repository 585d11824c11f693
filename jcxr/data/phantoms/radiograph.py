"""Exposes a chest by Beer-Lambert's law, I = I0 exp(-sum of attenuation times path)."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jcxr.data.phantoms.anatomy import Chest, random_chest, random_lesions
from jcxr.data.phantoms.shapes import Beam, Ellipsoid, Tube, union_length
from jcxr.imaging.morphology import bounding_box, remove_small_components

# Linear attenuation for each centimetre, near 70 keV. Bone's is what it adds to the tissue's.
_TISSUE, _LUNG, _BONE = 0.19, 0.045, 0.3


@dataclasses.dataclass(frozen=True, eq=False)
class Phantom:
    """A synthetic film and its twin without bones, both float32 from 0 to 1, with the truth."""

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
    """With `lesions`, the same chest as without, and a `lesion` mask.

    `turn` moves the patient from the PA pose, after which only the images mean anything.
    """
    rng, lesion_rng = np.random.default_rng(seed).spawn(2)
    chest = random_chest(rng)
    pose = Rotation.from_euler("xyz", rng.normal(0, [2.5, 3, 2]), degrees=True)
    pose = pose if turn is None else pose * turn
    beam = Beam(size, rng.uniform(35, 39), pose, rng.normal([0, -0.5, 0], [0.6, 0.7, 0]))
    soft, masks = _soft_tissue(beam, chest, rng)
    lungs = masks["left_lung"] | masks["right_lung"]
    if lesions:
        depth = _through(beam, random_lesions(lesion_rng)) * lungs
        soft += (_TISSUE - _LUNG) * depth
        masks["lesion"] = depth > 0
    bones = 0.8 * _hollow(beam, chest.ribs) + 0.7 * beam.thickness(chest.spine)
    bones += 0.4 * sum(beam.chord(bone).length for bone in chest.shoulders)
    for side, clavicle in chest.clavicles.items():
        bones += 1.3 * _hollow(beam, [clavicle])
        masks[f"{side}_clavicle"] = beam.thickness([clavicle]) > 0
    image, bone_free = _expose([soft + _BONE * rng.uniform(0.85, 1.2) * bones, soft], beam, rng)
    heart, chest_width = (
        box.stop - box.start for _, box in map(bounding_box, (masks["heart"], lungs))
    )
    return Phantom(image, bone_free, masks, float(heart / max(chest_width, 1)))


def _through(beam: Beam, solids: Sequence[Ellipsoid]) -> np.ndarray:
    return union_length([beam.chord(solid) for solid in solids])


def _hollow(beam: Beam, tubes: Sequence[Tube]) -> np.ndarray:
    """Dense cortex round lighter marrow."""
    marrow = [tube._replace(radii=0.78 * tube.radii) for tube in tubes]
    return 1.5 * beam.thickness(tubes) - 1.45 * beam.thickness(marrow)


def _soft_tissue(
    beam: Beam, chest: Chest, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Attenuation, and masks as radiologists draw them: without the lung that other organs hide."""
    solid = [beam.chord(part) for part in (*chest.heart, *chest.mediastinum, *chest.abdomen)]
    organs = union_length(solid)
    tissue = _through(beam, chest.body) - 0.8 * beam.chord(chest.stomach_gas).length
    tissue -= 1.2 * beam.thickness(chest.airways)
    masks = {"heart": _through(beam, chest.heart) > 0}
    grain = ndimage.gaussian_filter(rng.standard_normal(tissue.shape), 0.16 / beam.pixel)
    attenuation = _TISSUE * tissue
    for side, cavity in chest.cavities.items():
        air = union_length([*solid, beam.chord(cavity)]) - organs
        masks[f"{side}_lung"] = remove_small_components((air > 0) & (organs == 0))
        vessels = beam.thickness(chest.vessels[side]) * np.clip(air / 8, 0, 1)
        attenuation -= (_TISSUE - _LUNG) * (air * (1 + 0.012 * grain / grain.std()) - 2 * vessels)
    return np.maximum(attenuation, 0), masks


def _expose(
    attenuations: list[np.ndarray], beam: Beam, rng: np.random.Generator
) -> list[np.ndarray]:
    """Scatter, photon noise and a display curve, the same for every film of the list."""
    scatter, photons = rng.uniform(0.06, 0.14), rng.uniform(1, 4) * 1e7 * beam.pixel**2
    middle, slope = np.median(attenuations[0]) - rng.uniform(0, 0.4), rng.uniform(0.9, 1.3)
    noise = rng.standard_normal(attenuations[0].shape)
    films = []
    for attenuation in attenuations:
        primary = np.exp(-ndimage.gaussian_filter(attenuation, 0.06 / beam.pixel))
        dose = primary + scatter * ndimage.uniform_filter(np.minimum(primary, 0.2), beam.size // 4)
        density = -np.log(dose) + noise / np.sqrt(photons * dose)
        films.append((1 / (1 + np.exp(slope * (middle - density)))).astype(np.float32))
    return films
