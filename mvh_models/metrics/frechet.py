"""Comparing sets of pictures by their DINOv2 features (Stein et al., 2023)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from mvh_models.errors import UserError
from mvh_models.geometry.precision import full_precision
from mvh_models.io.index import read_index
from mvh_models.io.progress import quiet_transformers
from mvh_models.io.tensors import cached_features
from mvh_models.metrics.image import imagenet_normalised
from mvh_models.paths import cache_folder

SOURCE = read_index()["dinov2"].sources["backbone"]
SIDE, NEIGHBOURS, CHUNK = 224, 3, 2048
Features = Float[Tensor, "_n width"]


class Dino(nn.Module):
    def __init__(self) -> None:
        """Raises OSError, with the reason, where the weights are neither cached nor within reach."""
        from transformers import Dinov2Model

        super().__init__()
        try:
            with quiet_transformers():
                self.model = Dinov2Model.from_pretrained(SOURCE.fetch(), use_safetensors=True).eval()
        except UserError as error:
            raise OSError(f"the weights of {SOURCE.location} could not be had; run `mvh download dinov2`") from error

    @torch.no_grad()
    @full_precision
    def forward(self, pictures: UInt8[Tensor, "n 3 h w"]) -> Features:
        """The class token of each picture, padded with white to a square. The result is on the CPU."""
        across = (pictures.shape[2] - pictures.shape[3]) // 2
        x = pad(pictures.to(self.model.device) / 255, (across, across), value=1)
        x = interpolate(x, (SIDE, SIDE), mode="bicubic", antialias=True).clamp(0, 1)
        return self.model(imagenet_normalised(x)).pooler_output.cpu()

    def remembered(self, pictures: UInt8[Tensor, "n 3 h w"]) -> Features:
        """Kept in the cache under the pixels' hash."""
        digest = hashlib.sha256(repr((SOURCE.revision, pictures.shape)).encode() + pictures.cpu().numpy().tobytes())
        path = cache_folder() / "features" / f"{digest.hexdigest()[:32]}.safetensors"
        return cached_features(path, lambda: self(pictures))


@dataclass(frozen=True)
class Moments:
    """Sums over a set of features, in float64."""

    count: Float[Tensor, ""]
    first: Float[Tensor, "width"]
    second: Float[Tensor, "width width"]

    @classmethod
    def of(cls, features: Features) -> "Moments":
        x = features.double()
        return cls(x.new_tensor(len(x)), x.sum(0), x.T @ x)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.first + other.first, self.second + other.second)

    @property
    def covariance(self) -> Float[Tensor, "width width"]:
        return (self.second - self.first.outer(self.first) / self.count) / (self.count - 1).clamp_min(1)

    def distance(self, other: "Moments") -> float:
        """Fréchet's, between the Gaussians that fit the sets."""
        a, b = self.covariance, other.covariance
        values, vectors = torch.linalg.eigh(a)
        root = vectors * values.clamp_min(0).sqrt()
        shared = torch.linalg.eigvalsh(root.T @ b @ root).clamp_min(0).sqrt().sum()
        apart = (self.first / self.count - other.first / other.count).square().sum()
        return float(apart + a.trace() + b.trace() - 2 * shared)


def frechet_distance(first: Features, second: Features) -> float:
    return Moments.of(first).distance(Moments.of(second))


def share_covered(points: Features, by: Features) -> float:
    """Of points that lie as near to a member of `by` as its third neighbour does (Kynkäänniemi et al., 2019)."""
    radii = torch.cat([torch.cdist(part, by).kthvalue(NEIGHBOURS + 1).values for part in by.split(CHUNK)])
    return float(torch.cat([(torch.cdist(part, by) <= radii).any(1) for part in points.split(CHUNK)]).float().mean())


def set_scores(made: Sequence[Features], real: Sequence[Features], prefix: str = "") -> dict[str, float | None]:
    """Of each case's features. The distance grows as sets shrink, so the `real` baseline, one half against the other,
    has a rival of its own size. Those halves take one picture a case, as views of one person are not independent."""
    scores: dict[str, float | None] = {f"{prefix}fd_dinov2": frechet_distance(torch.cat([*made]), torch.cat([*real]))}
    if (half := len(real) // 2) <= NEIGHBOURS:
        return scores
    ours, true = (torch.stack([case[i % len(case)] for i, case in enumerate(cases)]) for cases in (made, real))
    for start, others in ((prefix, ours[half:]), (f"real/{prefix.rpartition('/')[2]}", true[half:])):
        scores[f"{start}fd_dinov2_half"] = frechet_distance(others, true[:half])
        scores[f"{start}precision"] = share_covered(others, true[:half])
        scores[f"{start}recall"] = share_covered(true[:half], others)
    return scores
