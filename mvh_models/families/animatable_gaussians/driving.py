"""The motion that a request asks for, on the avatar's skeleton, and a camera that follows it."""

import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn.functional import normalize, pad

from mvh_models.body.clip import Clip
from mvh_models.body.retarget import read_bvh_clip
from mvh_models.body.skeleton import BODY_JOINTS
from mvh_models.data.pose_files import SUFFIXES, read_pose_file
from mvh_models.errors import UserError
from mvh_models.families.animatable_gaussians.settings import AvatarRequest
from mvh_models.families.animatable_gaussians.skeleton import JOINTS, Pose, posed_joints
from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.synthetic.motion.library import FPS, Library

DISTANCE, RISE = 3.5, 0.5
"""Metres from the person to the camera, level and upwards."""
FLESH = 0.25
"""Metres around the joints that the picture holds."""
FOLLOWING = 0.5
"""Seconds over which the camera's path is smoothed."""


def _angles(clip: Clip) -> Float[Tensor, "frames 55 3"]:
    return pad(torch.from_numpy(clip.poses).float(), (0, 0, 0, JOINTS - BODY_JOINTS))


def _action(name: str, joints: Float[Tensor, "55 3"]) -> Clip:
    if name not in (library := Library()).names:
        raise UserError(f"There is no action={name}. Choose from {', '.join(library.names)}, or give motion=FILE.")
    performance = library.perform(name)
    clip = Clip(performance.poses, np.zeros((len(performance.poses), 3)), FPS)
    lowest = posed_joints(Pose(_angles(clip), torch.zeros(len(clip.poses), 3)), joints)[..., 1].amin(1)
    return replace(clip, pelvis=np.outer(performance.hops - lowest.numpy(), [0, 1, 0]))


def _recording(path: Path, request: AvatarRequest) -> Clip:
    if not path.is_file() or path.suffix.lower() not in (".bvh", *SUFFIXES):
        raise UserError(f"motion={path} is not a motion file. Give one that ends in .bvh, {', '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".bvh":
        return read_bvh_clip(path)
    file = read_pose_file(path)
    clip = replace(file, up=request.up or file.up).clip()
    if not len(clip.poses) or not 0.1 <= clip.fps <= 10_000:
        raise UserError(f"{path} needs a frame with finite values, and a frame rate from 0.1 to 10,000. Repair it.")
    return clip


def requested_clip(request: AvatarRequest, joints: Float[Tensor, "55 3"]) -> Clip:
    """The part that is shown, at the video's rate."""
    clip = _recording(Path(request.motion), request) if request.motion else _action(request.action, joints)
    first, length = round(request.start * clip.fps), len(clip.poses) / clip.fps
    if first >= len(clip.poses):
        raise UserError(f"start={request.start:g}, but the motion lasts {length:.1f} seconds.")
    part = slice(first, first + math.ceil(request.seconds * clip.fps))
    if part.stop < len(clip.poses) and "seconds" not in request.model_fields_set:
        print(f"Note: {request.seconds:g} of {length:.0f} seconds are shown; see seconds= and start=.", file=sys.stderr)
    return Clip(clip.poses[part], clip.pelvis[part], clip.fps).resampled(request.fps)


def upright_axes(orientation: Float[Tensor, "3"], up: Float[Tensor, "3"]) -> Float[Tensor, "3 3"]:
    """Columns: the left, up and front of someone who stands upright and heads as a body with this orientation does."""
    left, _, front = roma.rotvec_to_rotmat(orientation).T
    level = torch.linalg.cross(left, up)
    front = normalize(level if level.norm() > 0.1 else front - (front @ up) * up, dim=0)
    return torch.stack([torch.linalg.cross(up, front), up, front], 1)


def staged(clip: Clip, stage: Float[Tensor, "3 3"], extremities: Float[Tensor, "33 3"]) -> Pose:
    """The clip from the origin of the capture's world, heading at first along the `stage`'s front."""
    angles, pelvis = _angles(clip), torch.from_numpy(clip.pelvis - clip.pelvis[0]).float()
    turn = stage @ upright_axes(angles[0, 0], torch.tensor([0.0, 1, 0])).T
    angles[:, 0] = roma.rotmat_to_rotvec(turn @ roma.rotvec_to_rotmat(angles[:, 0]))
    angles[:, BODY_JOINTS:] = extremities
    return Pose(angles, pelvis @ turn.T)


def following_cameras(
    points: Float[Tensor, "frames n 3"], stage: Float[Tensor, "3 3"], request: AvatarRequest
) -> list[Camera]:
    """With one lens, which holds the points throughout."""
    local = points @ stage
    middles = ((local.amin(1) + local.amax(1)) / 2).numpy()
    targets = torch.from_numpy(gaussian_filter1d(middles, FOLLOWING * request.fps, axis=0, mode="nearest")) @ stage.T
    azimuths = torch.deg2rad(request.azimuth + request.orbit * torch.arange(len(points)) / len(points))
    offsets = torch.stack([DISTANCE * azimuths.sin(), torch.full_like(azimuths, RISE), DISTANCE * azimuths.cos()], 1)
    eyes = targets + offsets @ stage.T
    poses = torch.stack([look_at(eye, target, stage[:, 1]) for eye, target in zip(eyes, targets, strict=True)])
    slopes, _ = Camera(torch.eye(3).expand(len(poses), 3, 3), poses, 1, 1).project(points)
    half = request.size / 2
    lens = intrinsics(half / (float(slopes.abs().max()) + FLESH / DISTANCE), half, half)
    return [Camera(lens, pose, request.size, request.size) for pose in poses]
