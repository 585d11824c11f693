import jax
import numpy as np
import pytest

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.network import Network
from jcxr.training.data_parallel import AXIS
from jcxr.training.task import LOSSES, make_task

# Two films of two pixels. The lesion's probabilities are 0.8, 0.4, 0.1 and 0.3.
P = np.float32([[0.8, 0.4], [0.1, 0.3]])[:, None, None]
LOGITS = np.log(np.concatenate([P, 1 - P], 1))
TRUTH = np.float32([[1, 0], [0, 0]])[:, None, None]
TP, FN, FP = 0.8 / 4, 0.2 / 4, 0.8 / 4
DICE = 1 - TP / (TP + (FN + FP) / 2)
IOU = 1 - TP / (TP + FN + FP)
FOCAL = (1 - TP / (TP + 0.7 * FN + 0.3 * FP)) ** 0.75
ENTROPY = -np.log([0.8, 0.6, 0.9, 0.7]).mean()


def loss(name, logits, truth, labelled, names=("lesion",)):
    def one_device(*arrays):
        return LOSSES[name][1](*arrays, structures=Structures(names)).mean()

    return jax.vmap(one_device, axis_name=AXIS)(logits[None], truth[None], labelled[None])[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cross_entropy", ENTROPY),
        ("dice_cross_entropy", 0.125 / (0.201 + 0.125) + 5 * ENTROPY),
        ("focal_tversky", FOCAL),
        ("dice_focal_tversky", DICE + FOCAL),
        ("iou_focal_tversky", IOU + FOCAL),
    ],
)
def test_values_by_hand(name, expected):
    assert loss(name, LOGITS, TRUTH, np.ones((2, 1), bool)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", ["focal_tversky", "dice_focal_tversky", "iou_focal_tversky"])
def test_a_batch_without_lesions_does_not_teach_these_to_mark_nothing(name):
    gradients = jax.grad(lambda logits: loss(name, logits, 0 * TRUTH, np.ones((2, 1), bool)))(
        LOGITS
    )
    assert np.abs(gradients).max() < 1e-6


def test_an_unlabelled_film_adds_nothing():
    both = loss("focal_tversky", LOGITS, TRUTH, np.array([[True], [False]]))
    assert both == pytest.approx(loss("focal_tversky", LOGITS[:1], TRUTH[:1], np.array([[True]])))


def test_where_two_classes_overlap_the_front_one_is_wanted():
    logits = 30 * np.float32([[1, 0], [0, 1], [0, 0]])[None, :, None]
    truth = np.float32([[1, 1], [0, 1]])[None, :, None]
    names = "infiltration", "opacity"
    assert loss("iou_focal_tversky", logits, truth, np.ones((1, 2), bool), names) < 1e-4


def test_validation_pools_dice_and_does_not_reward_marking_nothing():
    task = make_task(
        Network("", {}, Structures(("lesion",), ("lesion",)), "softmax"), "focal_tversky", ()
    )

    def score(truth):
        batch = Batch(None, np.uint8(255 * truth), np.ones((2, 1), bool))
        metrics = task.metrics(np.moveaxis(LOGITS, 1, -1), batch)
        return task.summary({name: float(x.mean()) for name, x in metrics.items()})["score"]

    assert score(np.float32([[1, 0], [1, 1]])[:, None, None]) == 0.5
    assert score(0 * TRUTH) == 1
