"""A stock diffusers UNet with attention across views and a camera embedding, and MVDream's published weights for it."""

import re
from pathlib import Path
from typing import Any

from diffusers import UNet2DConditionModel
from torch import nn
from torch.nn.functional import pad

from mvh_models.diffusion.attention import Attention
from mvh_models.diffusion.backbone import part_folder
from mvh_models.diffusion.pretrained import load_frozen, loading
from mvh_models.diffusion.scratch import new_unet
from mvh_models.families.mvdream.settings import NetSettings
from mvh_models.io.pretrained import fetch_file
from mvh_models.io.state_dicts import as_safetensors, load_strictly
from mvh_models.io.tensors import read_tensors

VIEWS = 4
CAMERA_EMBEDDING: dict[str, Any] = {"class_embed_type": "projection", "projection_class_embeddings_input_dim": 16}
PREFIX = "model.diffusion_model."
RENAMED = {
    "conv_in": "input_blocks.0.0",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "class_embedding.linear_1": "camera_embed.0",
    "class_embedding.linear_2": "camera_embed.2",
    "mid_block.resnets.0": "middle_block.0",
    "mid_block.attentions.0": "middle_block.1",
    "mid_block.resnets.1": "middle_block.2",
}
IN_RESNETS = {"norm1": "in_layers.0", "conv1": "in_layers.2", "time_emb_proj": "emb_layers.1"}
IN_RESNETS |= {"norm2": "out_layers.0", "conv2": "out_layers.3", "conv_shortcut": "skip_connection"}


def published_name(key: str, unet: UNet2DConditionModel) -> str:
    """MVDream's name for a parameter. Like the original Stable Diffusion, it numbers blocks straight through."""
    if "resnets" in key:
        *module, layer, tensor = key.split(".")
        key = ".".join([*module, IN_RESNETS[layer], tensor])
    if not (match := re.fullmatch(r"(down|up)_blocks\.(\d+)\.(\w+)\.(\d+)\.(.+)", key)):
        return next(new + key.removeprefix(old) for old, new in RENAMED.items() if key.startswith(f"{old}."))
    way, level, kind, layer, rest = match.groups()
    per_level = unet.config.layers_per_block + 1
    block, part = per_level * int(level) + int(layer), int(kind == "attentions")
    if kind.endswith("samplers"):
        block += per_level - 1
        part = 0 if way == "down" else 1 + hasattr(unet.up_blocks[int(level)], "attentions")
        rest = rest.replace("conv", "op") if way == "down" else rest
    return f"input_blocks.{block + 1}.{part}.{rest}" if way == "down" else f"output_blocks.{block}.{part}.{rest}"


def load_published(unet: UNet2DConditionModel, path: Path) -> None:
    """From a whole MVDream checkpoint, or from one of its UNet alone."""
    tensors = read_tensors(as_safetensors(path))
    own = {key.removeprefix(PREFIX): tensor for key, tensor in tensors.items() if key.startswith(PREFIX)} or tensors
    ours = {published_name(key, unet): key for key in unet.state_dict()}
    load_strictly(unet, {ours.get(key, key): tensor for key, tensor in own.items()}, path)


def _from_base(net: NetSettings) -> UNet2DConditionModel:
    folder = part_folder(net, "unet", weights=not net.weights)
    with loading(folder):
        unet = UNet2DConditionModel.from_config(UNet2DConditionModel.load_config(folder) | CAMERA_EMBEDDING)
    unet.requires_grad_(False)
    if net.weights:
        load_published(unet, fetch_file(net.weights))
        return unet
    unet.load_state_dict(load_frozen(UNet2DConditionModel, folder).state_dict(), strict=False)
    for parameter in unet.class_embedding.linear_2.parameters():  # Training starts from the base's own behaviour.
        nn.init.zeros_(parameter)
    unet.class_embedding.requires_grad_()
    return unet


def widen_input(unet: UNet2DConditionModel) -> None:
    """Four more input channels, for the reference. Their weights start at zero, so the UNet's answers stay the same."""
    layer = unet.conv_in
    layer.weight = nn.Parameter(pad(layer.weight.detach(), (0, 0, 0, 0, 0, layer.in_channels)))
    layer.in_channels *= 2
    unet.register_to_config(in_channels=layer.in_channels)


def multi_view_unet(net: NetSettings) -> UNet2DConditionModel:
    unet = _from_base(net) if net.base else new_unet(net, **CAMERA_EMBEDDING)
    unet.set_attn_processor(Attention(VIEWS + net.reference))
    return unet
