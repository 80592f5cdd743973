"""Pretrained estimators from transformers, and the upright crops that they are shown."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.errors import UserError
from mvh_models.io.hub import local_folder
from mvh_models.io.images import to_tensor
from mvh_models.metrics.image import imagenet_normalised

Pixels = UInt8[np.ndarray, "h w 3"]


def load_estimator(kind: str, setting: str, location: str, device: torch.device) -> Any:
    """`kind` names a class of transformers. Only safetensors are read, and none of a repository's code."""
    import transformers

    folder = local_folder(location, ("*config.json", "*.safetensors"))
    try:
        model = getattr(transformers, kind).from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
    except (ValueError, OSError, RuntimeError) as error:
        raise UserError(f"estimators.{setting}={location} is not a model for {kind}: {str(error)[:200]}") from error
    return model.float().to(device).eval().requires_grad_(False)


@dataclass(frozen=True)
class Window:
    affine: Float[np.ndarray, "2 3"]
    """From the picture's pixels to the crop's."""
    size: tuple[int, int]

    @classmethod
    def about(cls, points: Float[np.ndarray, "n 2"], size: tuple[int, int], margin: float, roll: float = 0) -> "Window":
        """The points, turned by `roll` degrees anticlockwise, with `margin` times their extent."""
        turn = cv2.getRotationMatrix2D((0, 0), roll, 1)[:, :2]
        low, high = (points @ turn.T).min(0), (points @ turn.T).max(0)
        scale = (size / (margin * (high - low).clip(8))).min()
        return cls(np.c_[scale * turn, (np.subtract(size, 1) - scale * (low + high)) / 2], size)

    def inside(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        return points @ self.affine[:, :2].T + self.affine[:, 2]

    def outside(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        return (points - self.affine[:, 2]) @ np.linalg.inv(self.affine[:, :2]).T

    def cut(self, pixels: Pixels) -> Float[Tensor, "1 3 h w"]:
        """Normalised as for ImageNet."""
        if (scale := np.linalg.norm(self.affine[0, :2])) < 0.7:
            pixels = cv2.GaussianBlur(pixels, (0, 0), 0.35 / float(scale))
        return imagenet_normalised(to_tensor(cv2.warpAffine(pixels, self.affine, self.size))[None])

    def pasted(
        self, values: Float[Tensor, "c h w"], size: tuple[int, int], ground: float
    ) -> Float[np.ndarray, "height width c"]:
        """A map over the crop, at any resolution, laid on a picture of `size`."""
        small = cv2.resize(values.permute(1, 2, 0).float().cpu().numpy(), self.size)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.atleast_3d(cv2.warpAffine(small, self.affine, size, flags=flags, borderValue=(ground,) * 4))
