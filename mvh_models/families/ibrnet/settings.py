"""IBRNet's settings. The presets are in `configs/model/ibrnet.yaml`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mvh_models.config import Count
from mvh_models.nerf.settings import FieldSettings, NerfRequest, NerfSettings


class NetSettings(FieldSettings):
    fine: Annotated[int, Field(ge=0, le=256)] = 0
    """Further samples near the surface, for a second head; 0 leaves it out."""
    heads: Count = 1
    """Of the attention along a ray."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice heads")
        return self


class IBRNetSettings(NerfSettings):
    name: str = "ibrnet"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()


class IBRNetRequest(NerfRequest):
    pass
