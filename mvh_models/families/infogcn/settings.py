"""InfoGCN's settings. The presets are in `configs/model/infogcn.yaml`."""

from mvh_models.action.settings import RecogniserRequest, RecogniserSettings
from mvh_models.config import NonNegative, Positive


class InfoGCNSettings(RecogniserSettings):
    name: str = "infogcn"
    """The family; also given as model=NAME."""
    prior_weight: NonNegative = 0.1
    """On the distance of each action's mean latent from its prior."""
    centre_weight: NonNegative = 1e-4
    """On the length of a group's mean latent."""
    attention_start: Positive = 1
    """The deviation of the attention's starting weights."""


class InfoGCNRequest(RecogniserRequest):
    pass
