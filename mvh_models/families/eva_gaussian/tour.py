"""Moving between a rig's cameras: the path, the pairs that serve each place on it, and their colours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.data.calibration import pose_matrix
from mvh_models.data.capture import Capture
from mvh_models.data.orbit import bearings
from mvh_models.data.requests import WIDEST_ANGLE
from mvh_models.data.view import View
from mvh_models.data.views import angles_between
from mvh_models.errors import UserError
from mvh_models.geometry.camera import Camera, intrinsics, look_at, values_at
from mvh_models.io.arrays import read_value, reading

NARROWEST, WIDEST = 25.0, 100.0
"""Degrees between the cameras of a pair."""
FADE = 15.0
"""Degrees over which one pair hands over to the next."""
SPAN = 2.3
"""Metres that the orbit's pictures show."""
MOST_BYTES = 5_000_000
Pair = tuple[str, str]


@dataclass(frozen=True)
class Ring:
    centre: Float[Tensor, "3"]
    up: Float[Tensor, "3"]
    front: Float[Tensor, "3"]
    """Level, towards the first camera."""
    arcs: dict[Pair, tuple[float, float]]
    """The middle and the half width of each pair, in degrees of azimuth."""
    offsets: Float[Tensor, "cameras 3"]

    @classmethod
    def of(cls, capture: Capture, names: Sequence[str], centre: Tensor) -> "Ring":
        """Each camera, going round, is paired with the nearest that is far enough on."""
        up, poses = capture.up, capture.poses[[capture.cameras.index(name) for name in names]]
        offsets = torch.linalg.inv(poses)[:, :3, 3] - centre
        front = normalize(offsets[0] - (offsets[0] @ up) * up, dim=0)
        azimuths, apart = bearings(offsets, front, up)[0] % 360, angles_between(normalize(offsets, dim=1))
        ahead = (azimuths - azimuths[:, None]) % 360
        apart[(ahead < NARROWEST / 2) | (ahead > 180) | (apart < NARROWEST)] = np.inf
        chain, here, turned = [], 0, 0.0
        while turned < 360 - 1e-3:
            paired = np.isfinite(apart[here]).any()
            after = int(apart[here].argmin() if paired else np.where(ahead[here] > 1e-3, ahead[here], 360).argmin())
            chain += [(here, after)] * bool(paired)
            here, turned = after, turned + (ahead[here, after] or 360)
        narrowest = min((apart[pair] for pair in chain), default=np.inf)
        if narrowest > WIDEST_ANGLE:
            raise UserError(
                f"No two cameras stand {NARROWEST:.0f} to {WIDEST_ANGLE:.0f} degrees apart round the person."
            )
        kept = [(a, b) for a, b in chain if apart[a, b] <= max(WIDEST, narrowest)]
        arcs = {(names[a], names[b]): (azimuths[a] + ahead[a, b] / 2, ahead[a, b] / 2) for a, b in kept}
        return cls(centre, up, front, arcs, offsets)

    def weights(self, camera: Camera) -> dict[Pair, float]:
        """They add up to one, and change smoothly as the camera moves."""
        azimuth = bearings((camera.position - self.centre)[None], self.front, self.up)[0][0]
        beyond = {pair: abs((azimuth - middle + 180) % 360 - 180) - half for pair, (middle, half) in self.arcs.items()}
        shares = {pair: 1 - (degrees - min(beyond.values())) / FADE for pair, degrees in beyond.items()}
        total = sum(share for share in shares.values() if share > 0)
        return {pair: float(share / total) for pair, share in shares.items() if share > 0}

    def orbit(self, count: int, size: int) -> list[Camera]:
        """Once round, at the cameras' mean distance and height."""
        rise, distance = (self.offsets @ self.up).mean(), self.offsets.norm(dim=1).mean()
        radius, side = (distance**2 - rise**2).sqrt(), torch.linalg.cross(self.up, self.front)
        lens, turns = intrinsics(size * float(distance) / SPAN, size / 2, size / 2), np.arange(count) * math.tau / count
        places = (
            self.centre + rise * self.up + radius * (math.cos(t) * self.front + math.sin(t) * side) for t in turns
        )
        return [Camera(lens, look_at(place, self.centre, self.up), size, size) for place in places]


def read_path(path: Path, count: int, size: int) -> list[Camera]:
    """A JSON list of cameras, passed through evenly. Pictures have the first one's shape, and `size` at most."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise UserError(f"path={path} is neither orbit nor a JSON file of at most {MOST_BYTES // 10**6} MB.")
    with reading(path):
        content = read_value(path)
        keys = list(content.values()) if isinstance(content, dict) else content
        poses = np.linalg.inv([key["world_to_camera"] for key in keys] * (1 + (len(keys) == 1)))
        shape = np.array([keys[0]["width"], keys[0]["height"]])
        width, height = (2 * np.round(shape * size / shape.max() / 2)).astype(int).tolist()
        lenses = [np.multiply(key["K"], [[width / key["width"]], [height / key["height"]], [1]]) for key in keys]
        rows = np.c_[poses[:, :3, 3], np.resize(np.reshape(lenses, (-1, 9)), (len(poses), 9))]
        if not np.isfinite(rows).all() or min(width, height) < 2:
            raise ValueError("its cameras must have finite numbers and a size")
        known, wanted = np.arange(len(poses)), np.linspace(0, len(poses) - 1, count)
        turns = Slerp(known, Rotation.from_matrix(poses[:, :3, :3]))(wanted).as_matrix()
    rows = np.stack([np.interp(wanted, known, column) for column in rows.T], 1)
    inverses = torch.tensor(np.linalg.inv([pose_matrix(turn, row[:3]) for turn, row in zip(turns, rows, strict=True)]))
    return [
        Camera(torch.tensor(row[3:]).float().view(3, 3), pose.float(), width, height)
        for row, pose in zip(rows, inverses, strict=True)
    ]


def colour_ratio(views: Sequence[View], points: Float[Tensor, "n 3"]) -> Float[Tensor, "3"]:
    """The logarithm of how much brighter the second view shows the same surface. The median ignores what one hides."""
    first, second = (
        values_at(view.image * torch.from_numpy(view.person()), view.camera.project(points)[0]) for view in views
    )
    telling = ((first > 0.05) & (second > 0.05) & (first < 0.98) & (second < 0.98)).all(0)
    return (second / first)[:, telling].log().median(1).values if telling.any() else torch.zeros(3)


def matching_gains(ratios: Sequence[tuple[Pair, Tensor]]) -> dict[str, list[float]]:
    """For each camera, the least change with which the pairs agree."""
    names = sorted({name for pair, _ in ratios for name in pair})
    rows = np.array([[(name == first) - (name == second) for name in names] for (first, second), _ in ratios])
    logs = np.linalg.lstsq(rows, np.stack([ratio for _, ratio in ratios]))[0]
    return dict(zip(names, np.exp(logs).tolist(), strict=True))


def recoloured(view: View, gain: Sequence[float]) -> View:
    table = (np.arange(256)[:, None] * gain).round().clip(0, 255).astype(np.uint8)
    return replace(view, pixels=cv2.LUT(view.pixels, table[:, None]))
