"""The frozen DINOv2, and its features of crops that training meets again."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from mvh_models.config import read_yaml
from mvh_models.data.closeup_files import fingerprint
from mvh_models.errors import UserError
from mvh_models.families.landmarks.settings import PATCH, LandmarkNet
from mvh_models.geometry.precision import full_precision
from mvh_models.io.progress import quiet_transformers
from mvh_models.io.tensors import cached_features
from mvh_models.metrics.image import imagenet_normalised
from mvh_models.paths import cache_folder

Crops = UInt8[Tensor, "batch 3 h w"]
Features = Float[Tensor, "batch patches features"]


def _untrained(depth: int) -> Any:
    from transformers import Dinov2Config, Dinov2Model

    # It is not saved, so it must come out the same whenever it is built.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        config = Dinov2Config(hidden_size=16, num_hidden_layers=depth, num_attention_heads=1, image_size=4 * PATCH)
        return Dinov2Model(config)


def _pretrained(folder: Path, depth: int) -> Any:
    from transformers import Dinov2Model

    config = read_yaml(folder / "config.json")
    if config.get("model_type") != "dinov2" or config.get("patch_size") != PATCH:
        raise UserError(f"{folder} is not a DINOv2 with patches of {PATCH} px. Name one with model.net.encoder.")
    with quiet_transformers():
        model = Dinov2Model.from_pretrained(folder, use_safetensors=True).float()
    if depth > len(model.encoder.layer):
        raise UserError(f"model.net.layers goes up to {depth}, and the encoder has {len(model.encoder.layer)} layers.")
    del model.encoder.layer[depth:]
    return model


class Encoder(nn.Module):
    def __init__(self, net: LandmarkNet) -> None:
        super().__init__()
        folder, depth = net.source and net.source.fetch(), max(net.layers)
        self.model = (_pretrained(folder, depth) if folder else _untrained(depth)).eval().requires_grad_(False)
        self.layers, self.width = net.layers, self.model.config.hidden_size * len(net.layers)
        self.identity = fingerprint(folder and folder / "model.safetensors", net.layers)

    @torch.no_grad()
    def forward(self, crops: Crops) -> Features:
        """In half precision, as they are stored."""
        states = [self.model.embeddings(imagenet_normalised(crops / 255))]
        for layer in self.model.encoder.layer:
            states.append(layer(states[-1]))
        patches = torch.cat([layer_norm(states[i][:, 1:], states[i].shape[-1:]) for i in self.layers], 2)
        # What all patches of a crop share is largely its style, which differs between renders and photographs.
        variance, mean = torch.var_mean(patches, 1, keepdim=True)
        return ((patches - mean) * (variance + 1e-4).rsqrt()).half()

    @full_precision
    def remembered(self, crops: Crops) -> Features:
        """Kept in the cache under each crop's hash, and computed alone, so that its batch does not round it."""
        return torch.stack([*map(self._remembered, crops)])

    def _remembered(self, crop: UInt8[Tensor, "3 h w"]) -> Float[Tensor, "patches features"]:
        digest = hashlib.sha256(self.identity + repr(crop.shape).encode() + crop.cpu().numpy().tobytes()).hexdigest()
        path = cache_folder() / "landmarks" / f"{digest[:32]}.safetensors"
        return cached_features(path, lambda: self(crop[None])[0]).to(crop.device)
