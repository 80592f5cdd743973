"""GP-NeRF's settings. The presets are in `configs/model/gpnerf.yaml`."""

from typing import Annotated

from pydantic import Field

from mvh_models.nerf.settings import FieldSettings, NerfRequest, NerfSettings


class NetSettings(FieldSettings):
    vertices: Annotated[int, Field(ge=16, le=12000)] = 2000
    """Points of the body that gather features, spread evenly over its skin."""
    voxel: Annotated[float, Field(ge=0.004, le=0.5)] = 0.03
    """Metres along a side of the voxels that they fill."""
    levels: Annotated[int, Field(ge=1, le=5)] = 2
    """Times that the sparse network halves the grid."""
    volume_width: Annotated[int, Field(ge=4, le=256, multiple_of=4)] = 16
    """Width of the vertices' codes and of the sparse network."""
    nearest: Annotated[int, Field(ge=1, le=8)] = 3
    """Sources that a sample's colour is made from, the nearest in direction first."""
    blend: bool = True
    """Mix those sources' own pixels into the predicted colour. Not as published."""


class GPNeRFSettings(NerfSettings):
    name: str = "gpnerf"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()


class GPNeRFRequest(NerfRequest):
    pass
