"""Describes, in words that an ONNX file carries, what must be done before and after its graph."""

from jcxr.data.film_labels import Head
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.options import opening_side
from jcxr.model_files.contents import Ensemble, TrainedNetwork, suppresses_bones

INPUT, OUTPUT = "image", "probabilities"


def label_output(head: Head) -> str:
    """Returns the name of the graph's output for a film-level head."""
    return f"label_{head.column}"


def instructions(model: TrainedNetwork | Ensemble) -> str:
    """Returns the steps from a film to the graph's input, and from its output to masks."""
    first = model.members[0] if isinstance(model, Ensemble) else model
    return " ".join([*_preprocessing_steps(first.preprocessing), *_postprocessing_steps(model)])


def _preprocessing_steps(preprocessing: Preprocessing) -> list[str]:
    side, percent, margin = preprocessing.size, preprocessing.clip_percent, preprocessing.margin
    steps = ["Start from a grey, upright film with bone bright."]
    if preprocessing.needs_bones:
        steps.append("Suppress its bones, with the model that this one was trained with.")
    if preprocessing.needs_lungs:
        ending = ", then to a square." if preprocessing.square else "."
        steps.append(
            f"Crop it to the box of its lungs, which another model must find, widened by "
            f"{margin:g} of its extent above and at each side, and by {2 * margin:g} below{ending}"
        )
    elif preprocessing.trim_borders:
        steps.append("Crop away any plain borders.")
    steps.append(f"Stretch it to {side}x{side} with antialiased bilinear resampling, as Pillow's.")
    steps.append(f"Scale its percentiles {percent:g} and {100 - percent:g} to 0 and 1, and clip.")
    if percent:
        steps.append("Leave out of those any label that is far brighter than the film.")
    if "S" in preprocessing.steps:
        steps.append("Set all but the lungs to 0.")
    if "C" in preprocessing.steps:
        steps.append("Apply scikit-image's equalize_adapthist, leaving any mask black.")
    steps.append(f"Give it as {INPUT}, float32 (batch, 1, {side}, {side}).")
    return steps


def _postprocessing_steps(model: TrainedNetwork | Ensemble) -> list[str]:
    if suppresses_bones(model):
        return [f"{OUTPUT} holds that picture without its bones."]
    networks = model.members if isinstance(model, Ensemble) else (model,)
    opening = min(each.options.opening for each in networks)
    side = opening_side(opening, networks[0].preprocessing.size)

    steps = [f"The channels of {OUTPUT} are {', '.join(model.structures.names)}, by patient side."]
    if side > 1:
        steps.append(f"Open those of lesions with a square of {side} pixels.")
    steps.append("Resize each bilinearly to the part of the film that it came from.")
    steps.append("A mask is where its probability is")
    if isinstance(model, TrainedNetwork) and model.network.activation == "softmax":
        steps.append("the largest, counting 1 less their sum as the background's.")
    else:
        steps.append("above 0.5.")
    if any(each.options.remove_specks for each in networks):
        steps.append("Of an organ, drop pieces under a tenth of its largest.")
    for head in model.heads:
        steps.append(f"{label_output(head)} holds the probabilities of {', '.join(head.classes)}.")
    return steps
