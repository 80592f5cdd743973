"""CTR-GCN (Chen et al., 2021). Its network is in `action/refinement.py`, as FR-Head trains the same one."""

from functools import partial

from mvh_models.action.family import Recogniser
from mvh_models.action.refinement import RefiningNetwork
from mvh_models.families.ctr_gcn.settings import CTRGCNSettings


class CTRGCN(Recogniser):
    def __init__(self, settings: CTRGCNSettings) -> None:
        super().__init__(settings, partial(RefiningNetwork, settings.net))
