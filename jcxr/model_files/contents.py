"""Models, as data: a network with its weights, an ensemble of them, or a method without any."""

import dataclasses
from typing import ClassVar

from jcxr.data.case import SplitRule
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.methods.shape_model import Shapes
from jcxr.models.network import IMAGE, Network, Variables


@dataclasses.dataclass(frozen=True)
class PredictOptions:
    """Steps after training that make masks steadier.

    Attributes:
        average_shifts: take the mean of four slightly shifted views, since pooling makes the
            output depend on where the film lies on its grid.
        average_flips: take mirror images too, in place of half of those views.
        remove_specks, opening: see `Segmenter`.
    """

    average_shifts: bool
    remove_specks: bool
    average_flips: bool = False
    opening: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """A network with its weights, and what goes before and after it. See also `Segmenter`."""

    network: Network
    variables: Variables
    preprocessing: Preprocessing
    inference: PredictOptions
    synthetic: bool
    split_rule: SplitRule
    shapes: Shapes = dataclasses.field(default_factory=dict)
    lung_model: "StoredModel | None" = None
    bone_model: "TrainedNetwork | None" = None

    @property
    def structures(self) -> Structures:
        return self.network.structures


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """Models of the same structures, and one of `stacking.METHODS` with any weights that it has."""

    members: tuple[TrainedNetwork, ...]
    method: str
    variables: Variables

    @property
    def structures(self) -> Structures:
        return self.members[0].structures

    @property
    def synthetic(self) -> bool:
        return all(member.synthetic for member in self.members)

    @property
    def split_rule(self) -> SplitRule:
        return self.members[0].split_rule

    @property
    def opening(self) -> int:
        return min(member.inference.opening for member in self.members)


@dataclasses.dataclass(frozen=True)
class UnsupervisedMethod:
    """One of `locations.UNSUPERVISED`, which has nothing to store but its name."""

    name: str
    structures: ClassVar[Structures] = Structures(("left_lung", "right_lung"))
    synthetic: ClassVar[bool] = False
    split_rule: ClassVar[SplitRule] = SplitRule()


StoredModel = TrainedNetwork | Ensemble | UnsupervisedMethod


def suppresses_bones(model: StoredModel) -> bool:
    return isinstance(model, TrainedNetwork) and model.network.activation == IMAGE
