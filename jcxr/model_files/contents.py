"""What a model file holds, as data: a trained network, an ensemble, or a method's name."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from jcxr.data.case import SplitRule
from jcxr.data.film_labels import Head, shared_heads
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.options import PredictOptions
from jcxr.models.outputs import IMAGE, Variables

if TYPE_CHECKING:  # They are slow to import, and not every model needs them.
    from jcxr.methods.shape_model import ShapeModels
    from jcxr.models.network import Network


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """Holds a network with its weights, and all that goes before and after it in a prediction.

    Attributes:
        synthetic: whether it has learned from phantoms alone.
        split_rule: what split its data, where that had no split of its own.
        shapes: an active shape model that refines its masks, if any.
        lung_model: finds the lungs that it crops to, masks by or locates lesions in.
        bone_model: suppresses the bones of its input.
        interval_scale: turns a CTR's spread into its uncertainty. With 0 it has no interval.
        model_labelled: the structures that it learned from a model's outlines alone.
    """

    network: "Network"
    variables: Variables
    preprocessing: Preprocessing
    options: PredictOptions
    synthetic: bool
    split_rule: SplitRule
    shapes: "ShapeModels" = dataclasses.field(default_factory=dict)
    lung_model: "StoredModel | None" = None
    bone_model: "TrainedNetwork | None" = None
    interval_scale: float = 0
    model_labelled: tuple[str, ...] = ()

    @property
    def structures(self) -> Structures:
        """Returns what the network segments. One that suppresses bones has no structures."""
        return self.network.structures

    @property
    def heads(self) -> tuple[Head, ...]:
        """Returns the network's film-level heads."""
        return self.network.heads


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """Holds networks of the same structures, and how their outputs are combined.

    Attributes:
        method: one of `stacking.METHODS`.
        variables: the weights of that method, if it has any.
    """

    members: tuple[TrainedNetwork, ...]
    method: str
    variables: Variables

    @property
    def structures(self) -> Structures:
        """Returns what every member segments."""
        return self.members[0].structures

    @property
    def heads(self) -> tuple[Head, ...]:
        """Returns the film-level heads that every member has."""
        return shared_heads([member.heads for member in self.members])

    @property
    def synthetic(self) -> bool:
        """Says whether every member has learned from phantoms alone."""
        return all(member.synthetic for member in self.members)

    @property
    def model_labelled(self) -> tuple[str, ...]:
        """Returns the structures that any member learned from a model's outlines alone."""
        return tuple(dict.fromkeys(name for each in self.members for name in each.model_labelled))

    @property
    def split_rule(self) -> SplitRule:
        """Returns the first member's rule, whose test films the others share."""
        return self.members[0].split_rule


@dataclasses.dataclass(frozen=True)
class UnsupervisedMethod:
    """Names one of `locations.UNSUPERVISED`, which has no weights to store."""

    name: str
    structures: ClassVar[Structures] = Structures(("left_lung", "right_lung"))
    heads: ClassVar[tuple[Head, ...]] = ()
    synthetic: ClassVar[bool] = False
    model_labelled: ClassVar[tuple[str, ...]] = ()
    split_rule: ClassVar[SplitRule] = SplitRule()


StoredModel = TrainedNetwork | Ensemble | UnsupervisedMethod


def suppresses_bones(model: StoredModel) -> bool:
    """Says whether `model` outputs a film without bones, and not masks."""
    return isinstance(model, TrainedNetwork) and model.network.activation == IMAGE
