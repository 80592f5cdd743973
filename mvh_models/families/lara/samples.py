"""What a training step is given."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from mvh_models.data.crop import Crops
from mvh_models.data.cube import Sources
from mvh_models.geometry.camera import Camera


@dataclass(frozen=True)
class TrainingSample:
    sources: Sources
    targets: Crops
    """With cameras in the cube's frame."""
    backgrounds: Float[Tensor, "*batch targets"]
    sight: Float[Tensor, "*batch all h w"]
    """The true depth of the targets and the sources, in cubes: infinite off the person, and 0 where unknown."""
    sight_camera: Camera
