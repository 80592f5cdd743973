"""Estimators from transformers or from the zoo, and the upright crops that they are shown."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.errors import UserError
from mvh_models.family import Family
from mvh_models.geometry.window import AffineWindow
from mvh_models.io.arrays import read_value
from mvh_models.io.hub import local_folder
from mvh_models.io.images import to_tensor
from mvh_models.io.index import read_index
from mvh_models.io.progress import quiet_transformers
from mvh_models.metrics.image import imagenet_normalised
from mvh_models.zoo.checkpoint import CONFIG, WEIGHTS, find_checkpoint
from mvh_models.zoo.folder import load
from mvh_models.zoo.registry import FAMILIES

Pixels = UInt8[np.ndarray, "h w 3"]


def load_estimator(kind: str, setting: str, location: str, device: torch.device) -> Any:
    """`kind` names a class of transformers. Only safetensors are read, and none of a repository's code."""
    import transformers

    folder = local_folder(location, ("*config.json", "*.safetensors"))
    try:
        with quiet_transformers():
            model = getattr(transformers, kind).from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
    except (ValueError, OSError, RuntimeError) as error:
        raise UserError(f"estimators.{setting}={location} is not a model for {kind}: {str(error)[:200]}") from error
    return model.float().to(device).eval().requires_grad_(False)


def _is_own(location: str) -> bool:
    """A zoo name, or a folder or repository whose config.json is this package's and not one of transformers."""
    if location in FAMILIES or location in read_index():
        return True
    path = Path(location)
    if path.is_file() or (path / "model" / CONFIG).is_file():
        return path.is_dir() or path.name in (CONFIG, WEIGHTS)
    config = read_value(local_folder(location, (CONFIG,)) / CONFIG)
    return isinstance(config, dict) and "format_version" in config


def load_own(family: str, setting: str, location: str, device: torch.device) -> Family | None:
    """A model of this package, if `location` names one."""
    if not _is_own(location):
        return None
    if (checkpoint := find_checkpoint(location)).settings.name != family:
        raise UserError(f"estimators.{setting}={location} holds {checkpoint.settings.name} weights, not {family}.")
    return load(checkpoint, device)


class Window(AffineWindow):
    def cut(self, pixels: Pixels) -> Float[Tensor, "1 3 h w"]:
        """Normalised as for ImageNet."""
        return imagenet_normalised(to_tensor(self.warped(pixels))[None])

    def pasted(
        self, values: Float[Tensor, "c h w"], size: tuple[int, int], ground: float
    ) -> Float[np.ndarray, "height width c"]:
        """A map over the crop, at any resolution, laid on a picture of `size`."""
        small = cv2.resize(values.permute(1, 2, 0).float().cpu().numpy(), self.size)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.atleast_3d(cv2.warpAffine(small, self.affine, size, flags=flags, borderValue=(ground,) * 4))
