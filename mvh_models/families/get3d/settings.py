"""GET3D's settings. The presets are in `configs/model/get3d.yaml`."""

import re
from math import prod
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import NonNegative, Positive, Seed
from mvh_models.gan.settings import Height, PortraitSettings, SampleRequest, StyleSettings, Width

Metres = Annotated[float, Field(ge=0.3, le=4)]
MOST_POINTS, MOST_TEXELS = 20_000_000, 2**27


class ShapeSettings(StyleSettings):
    cameras: Literal[True] = True
    """The discriminators are told the camera."""
    extent: Metres = 2.5
    """Metres that a picture's height spans at the person."""
    planes: Height = 64
    """Height of the triplanes, which have the pictures' shape."""
    plane_channels: Annotated[int, Field(ge=32, le=2**17)] | None = None
    """In place of net.channels, for the network that makes the triplanes."""
    features: Width = 8
    """Channels of each plane, and the width of the networks that read them."""
    colour_features: Width = 8
    """What the texture network gives the colour layer."""
    box: tuple[Metres, Metres, Metres] = (1.5, 2.2, 0.8)
    """The width, height and depth of the grid, about the person's middle."""
    cell: Annotated[float, Field(ge=0.005, le=0.15)] = 0.033
    """Metres between the grid's points."""
    reach: Positive | None = None
    """Metres that a point of the grid may move along each axis; by default half a cell."""
    start: Literal["random", "body"] = "random"
    """body adds the learnt distances to those of the mean body in the A-pose."""
    mask_halvings: Annotated[int, Field(ge=0, le=3)] = 0
    """How often masks are halved in size for their discriminator."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if prod(self.counts) > MOST_POINTS:
            raise ValueError(f"box and cell give over {MOST_POINTS:,} points")
        if self.size >> self.mask_halvings < 8:
            raise ValueError("mask_halvings leaves masks under 8 px")
        return self

    @property
    def counts(self) -> tuple[int, ...]:
        """Of the grid's points along each axis."""
        return tuple(round(side / self.cell) + 1 for side in self.box)


class GET3DSettings(PortraitSettings):
    name: str = "get3d"
    """The family; also given as model=NAME."""
    net: ShapeSettings = ShapeSettings()
    augment: Annotated[float, Field(ge=0, le=0.8)] = 0
    """The most that the probability of each augmentation may rise to."""
    crossings: NonNegative = 0.01
    """Weight of the cross-entropy on edges that cross the surface, which removes hidden faces."""
    smoothness: NonNegative = 0
    """Weight of the squared slopes of the learnt distances and moves at the surface."""


class GET3DRequest(SampleRequest):
    count: Annotated[int, Field(ge=1, le=100)] = 4
    """How many people to make."""
    shape_seed: Seed | None = None
    """Give every person the shape of this seed, so that only their textures differ."""
    texture_seed: Seed | None = None
    """Give every person the texture of this seed."""
    texture_size: Annotated[int, Field(ge=128, le=4096)] = 1024
    """Side of the textures, in pixels."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.count > (most := MOST_TEXELS // self.texture_size**2):
            raise ValueError(f"at texture_size={self.texture_size}, count is at most {most}")
        return self

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}\.(glb|obj|mtl|png)|interpolation\.mp4", name))
