"""FR-Head's settings. The presets are in `configs/model/fr_head.yaml`."""

from typing import Annotated

from pydantic import Field

from mvh_models.action.settings import RecogniserRequest, RecogniserSettings
from mvh_models.config import Flat, NonNegative


class FRHeadSettings(RecogniserSettings):
    name: str = "fr_head"
    """The family; also given as model=NAME."""
    head_width: Annotated[int, Field(ge=8, le=1024)] = 256
    """Of the features that the heads compare."""
    head_weight: NonNegative = 0.1
    """On the heads' losses."""

    def inherited(self) -> tuple[Flat, Flat]:
        kept, free = super().inherited()
        return kept | {"head_width": self.head_width}, free


class FRHeadRequest(RecogniserRequest):
    pass
