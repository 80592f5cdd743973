"""Settings of families whose training may start from a file of published weights."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from mvh_models.config import Flat, ModelSettings, NonNegative, Positive, absolute
from mvh_models.errors import UserError
from mvh_models.io.index import Source, read_index


def _located(text: str) -> str:
    """A zoo name stays one, even beside a folder of that name."""
    return str(absolute(text)) if Path(text).expanduser().exists() and text not in read_index() else text


Location = Annotated[str, Field(min_length=1), AfterValidator(_located)]
"""On Hugging Face or on this machine."""


def file_source(location: str) -> Source:
    """A local file, or OWNER/NAME/FILE on Hugging Face."""
    *place, name = location.rsplit(os.sep, 1) if Path(location).is_absolute() else location.split("/", 2)
    return Source(location="/".join(place), files=(name,), convert={name: None})


def fetch_file(location: str) -> Path:
    if Path(location).is_file():
        return Path(location)
    if Path(location).is_absolute() or location.count("/") < 2:
        raise UserError(f"{location} is neither a file nor OWNER/NAME/FILE on Hugging Face.")
    source = file_source(location)
    return source.fetch() / source.files[0]


class PretrainedSettings(ModelSettings):
    start: Location | None = None
    """Published weights that a run without init= starts from: a file, or OWNER/NAME/FILE on Hugging Face."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Muon learns more in a short run; AdamW is the published choice."""
    rate: Positive = 3e-3
    """Peak learning rate; under init=, a fifth of the checkpoint's."""
    weight_decay: NonNegative = 0.05
    """Decoupled weight decay, on matrices and convolutions."""
    epsilon: Positive = 1e-8
    """AdamW's."""

    def origins(self) -> list[str]:
        return [self.start] if self.start else []

    def stored(self) -> Self:
        local = self.start and Path(self.start).is_absolute()
        return self.model_copy(update={"start": Path(str(self.start)).name}) if local else self

    def inherited(self) -> tuple[Flat, Flat]:
        free = {"start": self.start, "optimizer": self.optimizer, "rate": self.rate / 5}
        return super().inherited()[0], free
