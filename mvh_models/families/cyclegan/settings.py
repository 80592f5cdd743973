"""CycleGAN's settings. The presets are in `configs/model/cyclegan.yaml`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import Existing, Folder, NonNegative, PhotoRequest, PosedRequest, Positive, folder_name
from mvh_models.gan.settings import BodyName, PictureSettings, TexturedSettings, Width


class CycleNet(PictureSettings):
    layout: BodyName = "open"
    """The body that is rendered. smpl and smplx need its files, with smpl_uv.obj or smplx_uv.obj, in body.models."""
    width: Width = 12
    """Channels of the translators' first layer."""
    blocks: Annotated[int, Field(ge=1, le=16)] = 4
    """Their residual blocks."""
    residual: bool = False
    """They add to their input, within a pixel of the person, and start by leaving it as it is."""
    critic_width: Width = 16
    """Channels of the discriminators' first layer."""

    @model_validator(mode="after")
    def _is_wide_enough(self) -> Self:
        if self.width_at(self.size) < 32:
            raise ValueError("the pictures must be at least 32 px wide")
        return self


class CycleSettings(TexturedSettings):
    name: str = "cyclegan"
    """The family; also given as model=NAME."""
    net: CycleNet = CycleNet()
    texture_size: Annotated[int, Field(ge=16, le=2048)] = 128
    """The side to which textures are resized."""
    optimizer: Literal["adam", "muon"] = "adam"
    """muon orthogonalises the updates of weight matrices."""
    translator_pace: Positive = 1
    """A factor on the rate for the translators."""
    rate: Positive = 2e-4
    """The learning rate. It falls to zero over the second half of the run."""
    epsilon: Positive = 1e-8
    """Adam's."""
    cycle: NonNegative = 10
    """Weight of the error after translating there and back."""
    identity: NonNegative = 5
    """Weight of the change that a translator makes to a picture that needs none."""
    temporal: NonNegative = 10
    """Weight of the difference between what translation does to one point of the body in two turntable frames."""

    @property
    def crop_size(self) -> int:
        return self.net.size


class CycleRequest(PhotoRequest, PosedRequest):
    input: Existing = ()
    """Renders of a person on white or on nothing, separated by commas, or a folder of them."""
    texture: Folder | None = None
    """In place of input=, a texture to dress the body in and show on a turntable; by default a procedural one."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.input and (self.texture or self.smpl):
            raise ValueError("input= takes finished renders, and goes with neither texture= nor smpl=")
        return self

    def label(self) -> str:
        return folder_name(Path(self.texture).stem) if self.texture else super().label()

    def lacks_input(self) -> bool:
        return not (self.input or self.texture)

    def about(self, capture: Path, front_pictures: dict[str, Path]) -> Self:
        return self.model_copy(update={"texture": str(capture / "texture.png")})

    def is_result(self, name: str) -> bool:
        return name == "turntable.mp4"

    def earlier_results(self, folder: Path) -> list[str]:
        return [*super().earlier_results(folder), *(f"translated/{p.name}" for p in folder.glob("translated/*.png"))]
