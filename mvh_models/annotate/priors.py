"""Learned priors on the 21 joints of a body: DSPP's, or VPoser from the user's own files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import roma
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.errors import UserError
from mvh_models.families.dspp.family import DSPP
from mvh_models.io.state_dicts import load_strictly, read_state_dict
from mvh_models.zoo.checkpoint import find_checkpoint
from mvh_models.zoo.folder import load

VERSIONS = {
    "vp_model.decoder_net.{}": (("0", "3", "5"), 0.01),
    "bodyprior_dec_{}": (("fc1", "fc2", "out"), 0.2),
}
"""VPoser 2 and 1: the names of the decoder's layers, and the slope of its rectifiers."""


@dataclass(frozen=True)
class PosePrior:
    size: int
    """Of its latents, which are standard normal."""
    decode: Callable[[Float[Tensor, "n size"]], Float[Tensor, "n 21 3 3"]]


def _vposer(path: Path) -> PosePrior:
    tensors = read_state_dict(path)
    for pattern, (names, slope) in VERSIONS.items():
        stems = {f"{2 * index}": pattern.format(name) for index, name in enumerate(names)}
        if (first := tensors.get(f"{stems['0']}.weight")) is not None:
            width, size = first.shape
            layers = nn.Linear(size, width), nn.LeakyReLU(slope), nn.Linear(width, width), nn.LeakyReLU(slope)
            decoder = nn.Sequential(*layers, nn.Linear(width, 126)).requires_grad_(False)
            keys = {f"{own}.{part}": f"{stem}.{part}" for own, stem in stems.items() for part in ("weight", "bias")}
            load_strictly(decoder, {own: tensors[key] for own, key in keys.items() if key in tensors}, path)
            return PosePrior(size, lambda z, net=decoder: roma.special_gramschmidt(net(z).view(-1, 21, 3, 2)))  # type: ignore[misc]
    raise UserError(f"{path} is not a VPoser checkpoint of version 1 or 2.")


def load_prior(name: str) -> PosePrior | None:
    if name == "none":
        return None
    path = Path(name).expanduser()
    files = [path] if path.is_file() else sorted([*path.glob("snapshots/*"), *path.glob("*/snapshots/*")])
    if snapshots := [file for file in files if file.suffix.lower() in (".ckpt", ".pt")]:
        return _vposer(snapshots[-1])
    checkpoint = find_checkpoint(name)
    checkpoint.require_family("dspp")
    model = load(checkpoint).requires_grad_(False)
    assert isinstance(model, DSPP)
    return PosePrior(model.settings.net.latent, model.rotations)
