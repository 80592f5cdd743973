"""Loading Naver's checkpoints, as safetensors or as pickles."""

from pathlib import Path

from mvh_models.families.dust3r.network import Network
from mvh_models.io.state_dicts import as_safetensors, load_strictly, renamed
from mvh_models.io.tensors import read_tensors

RULES = {
    r"^mask_token$|refinenet4\.resConfUnit1": None,  # The published network never uses these.
    r"^downstream_(head\d)(\.dpt)?": r"\1",
    r"act_postprocess": "taps",
    **{rf"scratch\.layer_rn\.{level}": f"levels.{level + 1}" for level in range(4)},  # A file has either name, or both.
    r"scratch\.layer(\d)_rn": r"levels.\1",
    r"scratch\.refinenet": "fusions.",
    r"resConfUnit1": "side",
    r"resConfUnit2": "joined",
    r"out_conv": "out",
    r"\.head\.0": ".narrow",
    r"\.head\.2": ".detail",
    r"\.head\.4": ".out",
}


def load_published(network: Network, path: Path) -> None:
    load_strictly(network, renamed(read_tensors(as_safetensors(path)), RULES), path)
