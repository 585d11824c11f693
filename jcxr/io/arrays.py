"""Converts arrays of any layout, dtype and range to a film's pixels."""

import math
from typing import Any

import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io import raster
from jcxr.io.film import check_extent

SEVERAL_FILMS = "Pass one film at a time, or give them all to `predict_many`."

_SHAPES = "Give it the shape (H, W), (H, W, 3), (H, W, 4) or (3, H, W)."
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, which Pillow uses for 8 bits.
# Values that span less or more than this would underflow or overflow in float32.
_MIN_SPAN, _MAX_SPAN = 1e-30, 1e30
# Values that lie this many spans from zero would keep only 16 of float32's 24 bits.
_MAX_OFFSET = 256


def grey_levels(name: str, array: Any) -> np.ndarray:
    """Reduces an array-like picture to one channel, on the scale that it came in.

    Args:
        name: what messages call the array.
        array: (H, W), (H, W, 1|3|4) or (1|3, H, W), after any leading axes of size 1. Alpha is
            ignored.

    Returns:
        Real numbers (H, W), which may be a view of `array`.

    Raises:
        InputError: if it is not one picture of real numbers, or has too many pixels.
    """
    if isinstance(getattr(array, "shape", None), tuple):  # Converting it may copy it.
        _picture_shape(name, tuple(array.shape))
    values = _as_numpy(name, array)
    shape, channel_axis = _picture_shape(name, values.shape)
    values = _as_real(name, values.reshape(shape))
    if channel_axis is None:
        return values
    channels = np.moveaxis(values, channel_axis, -1)
    if channels.shape[-1] == 1:
        return channels[..., 0]
    return _rgb_to_grey(name, channels[..., :3])


def to_pixels(name: str, values: np.ndarray) -> np.ndarray:
    """Scales grey `values` (H, W) to a new float32 array that runs from 0 to 1.

    Raises:
        InputError: if any is NaN or infinite.
    """
    if values.dtype.kind == "f" or values.itemsize > 2:
        values = _within_float32(values, *_finite_range(name, values))
    return np.ascontiguousarray(stretch(values))


def _picture_shape(name: str, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int | None]:
    """Returns `shape` without its spare leading axes, and its channel axis if it has one."""
    if len(shape) < 2:
        raise InputError(f"{name} has the shape {shape}, which is not a picture's. {_SHAPES}")
    if 0 in shape:
        raise InputError(f"{name} has the shape {shape}, and so no pixels. {_SHAPES}")
    picture = shape
    while len(picture) > 3 and picture[0] == 1:
        picture = picture[1:]
    if len(picture) == 2:
        channel_axis = None
    elif len(picture) == 3 and picture[2] in (1, 3, 4):
        channel_axis = 2
    elif len(picture) == 3 and picture[0] in (1, 3):
        channel_axis = 0
    elif len(picture) == 3 and picture[2] == 2:
        raise InputError(f"{name} has the shape {shape}, with 2 channels. {_SHAPES}")
    else:
        raise InputError(f"{name} has the shape {shape}, a stack of several films. {SEVERAL_FILMS}")
    height, width = (size for axis, size in enumerate(picture) if axis != channel_axis)
    check_extent(name, height=height, width=width, frames=1)
    return picture, channel_axis


def _as_numpy(name: str, array: Any) -> np.ndarray:
    try:
        return np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name} cannot be converted to NumPy ({cause}). Pass a rectangular array of numbers, "
            "outside `jit`; for a torch tensor, `tensor.detach().cpu().float()`."
        ) from None


def _as_real(name: str, values: np.ndarray) -> np.ndarray:
    """Returns `values` in one of NumPy's own integer or float dtypes."""
    if issubclass(values.dtype.type, np.integer | np.floating) and values.dtype.kind in "iuf":
        return values
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if np.can_cast(values.dtype, np.float32):  # Such as JAX's bfloat16.
        return values.astype(np.float32)
    raise InputError(
        f"{name} has the dtype {values.dtype}, where a film has real numbers. Convert it to "
        "integers or floats."
    )


def _rgb_to_grey(name: str, rgb: np.ndarray) -> np.ndarray:
    """Mixes (H, W, 3) colours as those of a PNG file of the same depth are mixed."""
    if rgb.dtype == np.uint8:
        return raster.grey(Image.fromarray(rgb))
    if rgb.dtype.kind == "u" and rgb.itemsize == 2:
        return raster.deep_colour_to_grey(rgb)
    if (rgb == rgb[..., :1]).all():
        return rgb[..., 0]
    low, high = _finite_range(name, rgb)
    if low >= 0 and high <= 255 and np.array_equal(as_bytes := rgb.astype(np.uint8), rgb):
        return _rgb_to_grey(name, as_bytes)
    red, green, blue = (rgb[..., i] * np.float64(weight) for i, weight in enumerate(_LUMA_WEIGHTS))
    return red + green + blue


def _finite_range(name: str, values: np.ndarray) -> tuple[float, float]:
    """Returns the minimum and the maximum, and raises `InputError` unless both are finite."""
    low, high = values.min().item(), values.max().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"{name} holds NaN or infinite pixels. Replace them with numbers.")
    return low, high


def _within_float32(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Shifts and scales `values` in their own dtype, if a cast to float32 would lose detail."""
    span = high - low
    magnitude = max(abs(low), abs(high))
    if _MIN_SPAN < span < _MAX_SPAN and magnitude < _MAX_OFFSET * span:
        return values
    if values.dtype.kind == "f":
        _, exponent = math.frexp(magnitude)
        values = np.ldexp(values, -exponent)
    return values - values.min()
