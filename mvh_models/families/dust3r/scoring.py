"""Depth as RobustMVD scores it, and the rotation between a pair's cameras."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate

from mvh_models.data.crop import crop, uncut
from mvh_models.data.views import ViewChoice, spread
from mvh_models.errors import DataError
from mvh_models.families.dust3r.dataset import centred_camera, outlines_of
from mvh_models.families.dust3r.settings import NetSettings

ZOOM = 0.9
GUESS_FROM = 128
PROTOCOL = {
    "pictures": f"upright crops with their background, which the person fills to {ZOOM}; no mask or camera is given",
    "depth": "z of each picture's points in its own frame, resized to the stored scale by nearest neighbour, scaled to "
    "the true median and clipped to 0.1 to 100 m; over the person's pixels, per picture, then averaged",
    "rel": "100 times the mean of |depth - truth| / truth",
    "tau": "the percentage of pixels where the greater of depth and truth is less than 1.03 times the other",
    "median_rotation": "degrees between the true and the aligned rotation from one camera to the other",
    "constant": f"a flat card, and the one rotation with the least median error on up to {GUESS_FROM} of these pairs",
}


@dataclass(frozen=True)
class HeldOutSample:
    pictures: Float[Tensor, "2 3 h w"]
    depth: Float[Tensor, "2 _h _w"]
    rotation: Float[Tensor, "3 3"]
    """From the first camera's frame to the second's."""
    guess: Float[Tensor, "3 3"] | None = None


def held_out_sample(choice: ViewChoice, net: NetSettings) -> HeldOutSample:
    views = choice.load()[0].views[:2]
    framing = zip(views, outlines_of(views), strict=True)
    cameras = [centred_camera(view, outline, choice.capture.up, net, ZOOM) for view, outline in framing]
    pairs = list(zip(views, cameras, strict=True))
    factor = max(float(view.camera.focal / camera.focal) for view, camera in pairs)
    size = round(factor * net.width), round(factor * net.height)
    depth = torch.stack([crop(view, camera.resized(*size)).person_depth for view, camera in pairs])
    return HeldOutSample(
        torch.stack([uncut(*pair) for pair in pairs]), depth, cameras[1].rotation @ cameras[0].rotation.T
    )


def degrees_between(a: Float[Tensor, "... 3 3"], b: Float[Tensor, "... 3 3"]) -> Float[Tensor, "..."]:
    return roma.rotmat_geodesic_distance(a, b).rad2deg()


def best_constant(choices: Sequence[ViewChoice], net: NetSettings) -> Float[Tensor, "3 3"]:
    """Of the true rotations and none at all."""
    rotations = []
    for choice in spread(choices, GUESS_FROM):
        with suppress(DataError):
            rotations.append(held_out_sample(choice, net).rotation)
    candidates = torch.stack([torch.eye(3), *rotations])
    errors = degrees_between(candidates[:, None], candidates[None, bool(rotations) :])
    return candidates[errors.quantile(0.5, dim=1).argmin()]


def depth_scores(depth: Float[Tensor, "views h w"], truth: Float[Tensor, "views _h _w"]) -> dict[str, float]:
    rel, tau = [], []
    for found, true in zip(interpolate(depth[None], truth.shape[1:], mode="nearest-exact")[0], truth, strict=True):
        found, true = found[true > 0], true[true > 0]
        found = (found * true.median() / found.median().clamp_min(1e-8)).clamp(0.1, 100)
        rel.append(((found - true).abs() / true).mean())
        tau.append((torch.maximum(found / true, true / found) < 1.03).float().mean())
    return {"rel": 100 * float(torch.stack(rel).mean()), "tau": 100 * float(torch.stack(tau).mean())}
