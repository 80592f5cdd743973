"""CTR-GCN's settings. The presets are in `configs/model/ctr_gcn.yaml`."""

from mvh_models.action.settings import RecogniserRequest, RecogniserSettings


class CTRGCNSettings(RecogniserSettings):
    name: str = "ctr_gcn"
    """The family; also given as model=NAME."""


class CTRGCNRequest(RecogniserRequest):
    pass
