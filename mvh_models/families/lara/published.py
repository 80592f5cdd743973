"""Loading the published LaRa checkpoint, or DINO's weights for the encoder alone."""

from pathlib import Path

from mvh_models.families.lara.network import Network
from mvh_models.io.state_dicts import as_safetensors, load_strictly, renamed
from mvh_models.io.tensors import read_tensors

RULES = {
    r"^net\.": "",
    r"^(dense_grid|centers|volume_grid|group_centers)$": None,
    r"^img_encoder\.model": "encoder.dino",
    r"^dir_norm\.norm": "encoder.norm",
    r"^dir_norm\.mlp\.1": "encoder.modulation",
    r"^view_embed": "volume.views",
    r"^vol_decoder\.pos_embed": "volume.table",
    r"^vol_decoder\.deconv": "volume.upsample",
    r"^vol_decoder": "volume",
    r"\.cnn\.": ".convolution.",
    r"cross_attn?\.": "attention.",
    r"q_proj_": "query.",
    r"k_proj_": "key.",
    r"v_proj_": "value.",
    r"out_proj": "out",
    r"mlp_coarse": "coarse",
    r"^decoder\.(norm|attention)": r"fine.\1",
    r"^decoder\.mlp_fine\.0": "fine.mlp.fc1",
    r"^decoder\.mlp_fine\.2": "fine.mlp.fc2",
    r"mlp\.0": "mlp.fc1",
    r"mlp\.3": "mlp.fc2",
}


def load_published(network: Network, path: Path) -> bool:
    """Returns whether the file is of the whole network."""
    tensors = read_tensors(as_safetensors(path))
    if "cls_token" in tensors:
        load_strictly(network.encoder.dino, tensors, path)
        return False
    tensors = renamed(tensors, RULES)
    if {"volume.views", "volume.table"} <= tensors.keys():
        tensors["volume.views"] = tensors["volume.views"][0].flatten(1)
        tensors["volume.table"] = tensors["volume.table"][0].flatten(1).T
    load_strictly(network, tensors, path)
    return True
