"""Latents for inference: from seeds, drawn towards the mean, and blended round a loop."""

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.gan.chance import Chance
from mvh_models.gan.layers import Mapping
from mvh_models.gan.networks import Labels

AVERAGE_OF = 1024
"""Latents whose mean style truncation moves towards."""
Latents = Float[Tensor, "n latent"]


def seeded(seed: int, count: int, size: int, device: torch.device) -> Latents:
    return Chance(range(seed, seed + count), 1, device, portable=True).normal(size)


def truncated(mapping: Mapping, z: Latents, labels: Labels, truncation: float) -> Latents:
    """Styles, moved towards the mean one for the same camera, so that the person does not turn."""
    if truncation == 1:
        return mapping(z, labels)
    others = Chance([0], AVERAGE_OF, z.device, portable=True).normal(z.shape[1])
    distinct, rows = (labels * bool(mapping.embed)).unique(dim=0, return_inverse=True)
    means = torch.stack([mapping(others, label.expand(AVERAGE_OF, -1)).mean(0) for label in distinct])
    return means[rows].lerp(mapping(z, labels), truncation)


def looped(mapping: Mapping, z: Latents, labels: Labels, truncation: float) -> Latents:
    """One style for each label, going from each of `z` to the next and back to the first."""
    places = torch.arange(len(labels), device=z.device) * len(z) / len(labels)
    ends = torch.cat([places.long(), places.long() + 1]) % len(z)
    start, end = truncated(mapping, z[ends], labels.repeat(2, 1), truncation).chunk(2)
    return start.lerp(end, places.frac()[:, None])
