"""DSPP's settings. The presets are in `configs/model/dspp.yaml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field

from mvh_models.config import Count, Folder, ModelSettings, Positive, Request, Seed, Settings, Share

Width = Annotated[int, Field(ge=2, le=4096)]


class PriorNet(Settings):
    body: Literal["open", "smpl", "smplx"] = "open"
    """The body whose shapes are learnt."""
    shapes: Annotated[int, Field(ge=1, le=300)] = 32
    """Its shape coefficients."""
    latent: Width = 24
    """Numbers in an embedding, and in the noise that generators start from."""
    width: Width = 160
    """Of the two hidden layers of every network for poses; those for shapes have half."""


class DSPPSettings(ModelSettings):
    name: str = "dspp"
    """The family; also given as model=NAME."""
    net: PriorNet = PriorNet()
    motions: Folder | None = None
    """A folder of BVH or AMASS files to learn poses from; by default the outfits' body fits."""
    shapes: Folder | None = None
    """A folder of .npz or .json files with betas to learn shapes from; by default procedural adults."""
    credit: str | None = None
    """Where those files come from and on what terms, for the model's card."""
    group: Count = 64
    """Poses and shapes in one sample of train.batch_size."""
    embedding_share: Share = 0.3
    """Share of the steps that train the autoencoders."""
    embedding_rate: Positive = 3e-3
    """Their peak learning rate."""
    rate: Positive = 1e-3
    """That of the GANs."""
    epsilon: Positive = 1e-8
    """Adam's."""

    def data_terms(self) -> str | None:
        unnamed = "These weights were trained on motion or shape files, and are bound by those files' terms."
        return (self.credit or unnamed) if self.motions or self.shapes else None

    def stored(self) -> Self:
        return self.model_copy(update={"motions": None, "shapes": None})


class DSPPRequest(Request):
    count: Annotated[int, Field(ge=1, le=1000)] = 16
    """How many bodies to make, each with a shape and a pose."""
    seed: Seed = 0
    """Body N comes from seed + N."""
    baseline: bool = False
    """Sample from the GANs that were trained without the autoencoders."""

    def label(self) -> str:
        return f"seed-{self.seed}"

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}\.npz", name))
