"""Cameras that swing about a subject."""

import math
from collections.abc import Iterable, Sequence

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.io.images import to_pixels, to_tensor
from mvh_models.io.outputs import Outputs
from mvh_models.io.video import Video
from mvh_models.render.sheet import one_above_another, side_by_side

OVERSHOOT = math.radians(15)
BACKDROP = 0.22
"""The grey behind turntables, against which both black and white clothes show."""


def turntable(
    points: Float[Tensor, "n 3"], sources: Camera, up: Float[Tensor, "3"], frames: int, size: int, full_turn: bool
) -> list[Camera]:
    """A looping path at the sources' distance and height that frames `points`.

    It goes to and fro over the side that the sources see, or all the way round if they surround the subject.
    """
    sample = points[:: max(len(points) // 5000, 1)]
    low, high = sample.quantile(points.new_tensor([0.002, 0.998]), dim=0)
    centre = (low + high) / 2
    offsets = sources.position - centre
    rise = offsets @ up
    level = offsets - rise[:, None] * up
    first = normalize(level[0], dim=0)
    azimuths = torch.atan2(level @ torch.linalg.cross(up, first), level @ first).sort().values
    gaps = (azimuths.roll(-1) - azimuths) % math.tau
    start, span = float(azimuths.roll(-1)[gaps.argmax()]), math.tau - float(gaps.max())
    home = first * level.norm(dim=-1).mean() + up * rise.mean()

    poses = []
    for frame in range(frames):
        phase = math.tau * frame / frames
        swing = phase if full_turn or span > math.pi else (span / 2 + OVERSHOOT) * math.sin(phase)
        poses.append(look_at(centre + roma.rotvec_to_rotmat(up * (start + span / 2 + swing)) @ home, centre, up))
    reach = max(float((sample - centre).norm(dim=-1).quantile(0.998)), 0.01)
    lens = intrinsics(0.44 * size * float(home.norm()) / reach, size / 2, size / 2).to(points.device)
    return [Camera(lens, pose, size, size) for pose in poses]


def turntable_files(
    frames: Iterable[Float[Tensor, "3 h w"]],
    inputs: Iterable[Tensor] = (),
    eighths: Sequence[int] = (1, 3, 5, 7),
    fps: int = 24,
) -> Outputs:
    """The video, and a preview of what went in above the frames at these eighths of it."""
    pixels = [*map(to_pixels, frames)]
    rows = list(inputs), [to_tensor(pixels[len(pixels) * eighth // 8]) for eighth in eighths]
    preview = one_above_another([side_by_side(row, len(pixels[0])).cpu() for row in rows if row])
    return {"turntable.mp4": Video(pixels, fps), "preview.png": preview}
