"""The options of prediction that a trained model stores."""

import dataclasses

OPENING_GRID = 512  # The image side on which `PredictOptions.opening` is measured.


@dataclasses.dataclass(frozen=True)
class PredictOptions:
    """Holds a model's choices of test-time augmentation and post-processing.

    The fields are the keys of `config.predict`, and are stored in model files.

    Attributes:
        average_shifts: whether to average over four slightly shifted copies of the image. Pooling
            makes a network's output depend on where the film lies on its grid.
        remove_specks: whether anatomical masks lose their small connected components.
        average_flips: whether mirror images take the place of half of those copies.
        opening: the side of the square of a morphological opening of lesions, in pixels of an
            image of `OPENING_GRID` pixels a side. 0 leaves lesions as they are.
    """

    average_shifts: bool
    remove_specks: bool
    average_flips: bool = False
    opening: int = 0


def opening_side(opening: int, size: int) -> int:
    """Converts `PredictOptions.opening` to pixels of an image of `size` pixels a side."""
    return round(opening * size / OPENING_GRID)
