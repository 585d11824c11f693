"""What must be done before and after an ONNX file's graph, in words that the file carries."""

from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.segmenter import OPENING_GRID
from jcxr.model_files.contents import Ensemble, TrainedNetwork
from jcxr.models.network import IMAGE

INPUT, OUTPUT = "image", "probabilities"


def instructions(model: TrainedNetwork | Ensemble, first: TrainedNetwork) -> str:
    """`first` is the model itself, or a member."""
    back = "Resize each bilinearly to the part of the film that it came from."
    if first.network.activation == IMAGE:
        after = [f"{OUTPUT} holds that picture without its bones."]
        return " ".join([*_before(first.preprocessing), *after])
    opening = model.opening if isinstance(model, Ensemble) else model.inference.opening
    side = round(opening * first.preprocessing.size / OPENING_GRID)
    competing = first is model and first.network.activation == "softmax"
    after = [
        f"The channels of {OUTPUT} are {', '.join(model.structures.names)}, by patient side.",
        f"Open those of lesions with a square of {side} pixels." * (side > 1),
        back,
        "A mask is where its probability is",
        "the largest, counting 1 less their sum as the background's."
        if competing
        else "above 0.5.",
        "Of an organ, drop pieces under a tenth of its largest." * first.inference.remove_specks,
    ]
    return " ".join(filter(None, [*_before(first.preprocessing), *after]))


def _before(preprocessing: Preprocessing) -> list[str]:
    side, percent, margin = preprocessing.size, preprocessing.clip_percent, preprocessing.margin
    crop = "Crop away any plain borders." * preprocessing.trim_borders
    if preprocessing.needs_lungs:
        crop = (
            f"Crop it to the box of its lungs, which another model must find, widened by "
            f"{margin:g} of its extent above and at each side, and by {2 * margin:g} below"
            + (", then to a square." if preprocessing.square else ".")
        )
    steps = [
        "Start from a grey, upright film with bone bright.",
        "Suppress its bones, with the model that this one was trained with."
        * preprocessing.needs_bones,
        crop,
        f"Stretch it to {side}x{side} with antialiased bilinear resampling, as Pillow's.",
        f"Scale its percentiles {percent:g} and {100 - percent:g} to 0 and 1, and clip.",
        "Set all but the lungs to 0." * ("S" in preprocessing.steps),
        "Apply scikit-image's equalize_adapthist, leaving any mask black."
        * ("C" in preprocessing.steps),
        f"Give it as {INPUT}, float32 (batch, 1, {side}, {side}).",
    ]
    return list(filter(None, steps))
