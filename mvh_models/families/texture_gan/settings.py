"""The settings of `texture_gan`. The presets are in `configs/model/texture_gan.yaml`."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import Folder, PosedRequest, Share, VideoSide
from mvh_models.gan.settings import (
    BodyName,
    PictureSettings,
    SampleRequest,
    StyledSettings,
    StyleSettings,
    TexturedSettings,
)


class TextureNet(StyleSettings):
    shape: Literal["square"] = "square"
    """Textures are square."""
    cameras: Literal[False] = False
    """They have no camera."""
    matte: Literal[False] = False
    """And no ground."""
    layout: BodyName = "open"
    """The body that they fit. smpl and smplx need its files, with smpl_uv.obj or smplx_uv.obj, in body.models."""
    renders: PictureSettings = PictureSettings()


class TextureSettings(StyledSettings, TexturedSettings):
    name: str = "texture_gan"
    """The family; also given as model=NAME."""
    net: TextureNet = TextureNet()
    second_stage: Share = 0.5
    """Share of the adversarial steps, at the end, in which renders are also judged against the captures."""

    @property
    def crop_size(self) -> int:
        return self.net.renders.size


class TextureRequest(SampleRequest, PosedRequest):
    count: Annotated[int, Field(ge=1, le=1000)] = 4
    """How many textures to make."""
    only_textures: bool = False
    """Write no meshes, renders or turntable."""
    size: VideoSide = 384
    """Side of the renders and videos."""
    face: Folder | None = None
    """A picture of a face from the front, to blend into every texture."""
    face_points: tuple[float, ...] = ()
    """x,y in its pixels of the eye on the left, the other eye and the nose's tip; needless if cropped brow to chin."""

    @model_validator(mode="after")
    def _three_points(self) -> Self:
        if self.face_points and (len(self.face_points) != 6 or not self.face):
            raise ValueError("face_points takes six numbers, and goes with face=")
        return self

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}\.(glb|png)|(interpolation|turntable)\.mp4", name))

    def earlier_results(self, folder: Path) -> list[str]:
        textures = super().earlier_results(folder / "textures")
        return [*super().earlier_results(folder), *(f"textures/{name}" for name in textures)]
