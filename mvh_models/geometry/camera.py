"""The pinhole camera: OpenCV axes, metres, and the first pixel's centre at (0.5, 0.5)."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.geometry.precision import full_precision


@dataclass(frozen=True)
class Camera:
    """One camera, or a batch of cameras with one image size."""

    K: Float[Tensor, "*views 3 3"]
    world_to_camera: Float[Tensor, "*views 4 4"]
    width: int
    height: int

    def __getitem__(self, index: Any) -> "Camera":
        return replace(self, K=self.K[index], world_to_camera=self.world_to_camera[index])

    @property
    def rotation(self) -> Float[Tensor, "*views 3 3"]:
        """World to camera; its rows are the camera's right, down and forward directions."""
        return self.world_to_camera[..., :3, :3]

    @property
    def translation(self) -> Float[Tensor, "*views 3"]:
        return self.world_to_camera[..., :3, 3]

    @property
    def position(self) -> Float[Tensor, "*views 3"]:
        return -(self.rotation * self.translation[..., None]).sum(-2)

    @property
    def forward(self) -> Float[Tensor, "*views 3"]:
        return self.rotation[..., 2, :]

    @property
    def focal(self) -> Float[Tensor, "*views"]:
        """Geometric mean of the two focal lengths, in pixels."""
        return (self.K[..., 0, 0] * self.K[..., 1, 1]).sqrt()

    def depth_of(self, point: Float[Tensor, "... 3"]) -> Float[Tensor, "..."]:
        """Camera z of one world point per camera."""
        return (self.forward * point).sum(-1) + self.translation[..., 2]

    @full_precision
    def project(self, points: Float[Tensor, "... n 3"]) -> tuple[Float[Tensor, "... n 2"], Float[Tensor, "... n"]]:
        """Pixel positions and camera z of world points. Positions are meaningless where z is not positive."""
        projected = points @ (self.K @ self.rotation).mT + (self.K @ self.translation[..., None]).mT
        z = projected[..., 2]
        return projected[..., :2] / z.clamp_min(1e-4)[..., None], z

    @full_precision
    def directions(self, pixels: Float[Tensor, "... n 2"]) -> Float[Tensor, "... n 3"]:
        """World directions of the rays through pixel positions, scaled to advance camera z by one."""
        to_world = self.rotation.mT @ torch.linalg.inv_ex(self.K).inverse
        return pixels @ to_world[..., :2].mT + to_world[..., None, :, 2]

    def unproject(self, pixels: Float[Tensor, "... n 2"], depth: Float[Tensor, "... n"]) -> Float[Tensor, "... n 3"]:
        """World points behind pixel positions; depth is camera z."""
        return self.position[..., None, :] + self.directions(pixels) * depth[..., None]

    def pixel_centres(self, index: Tensor) -> Float[Tensor, "... 2"]:
        """Positions of pixels given by their index in the flattened image."""
        return torch.stack([index % self.width, index // self.width], -1).to(self.K.dtype) + 0.5

    def rays(self) -> Float[Tensor, "... h w 3"]:
        """The `directions` of all pixel centres, which are affine in the pixel. In memory, coordinates come first."""
        across, down = (torch.arange(side, device=self.K.device) for side in (self.width, self.height))
        row, column = (self.directions(self.pixel_centres(i)).mT.contiguous() for i in (across, down * self.width))
        return (row[..., None, :] + (column - row[..., :1])[..., None]).movedim(-3, -1)

    def resized(self, width: int, height: int) -> "Camera":
        factor = self.K.new_tensor([width / self.width, height / self.height, 1])
        return Camera(self.K * factor[:, None], self.world_to_camera, width, height)

    def window(self, left: float, top: float, width: int, height: int) -> "Camera":
        """The camera of a rectangle of this one's image."""
        shift = self.K.new_tensor([[0, 0, left], [0, 0, top], [0, 0, 0]])
        return Camera(self.K - shift, self.world_to_camera, width, height)


def values_at(picture: Float[Tensor, "*channels h w"], pixels: Float[Tensor, "n 2"]) -> Float[Tensor, "*channels n"]:
    """Of the pixels that contain these positions; beyond the picture, of its border."""
    height, width = picture.shape[-2:]
    return picture[..., pixels[:, 1].clamp(0, height - 1).long(), pixels[:, 0].clamp(0, width - 1).long()]


def intrinsics(focal: float, centre_x: float, centre_y: float) -> Float[Tensor, "3 3"]:
    return torch.tensor([[focal, 0, centre_x], [0, focal, centre_y], [0, 0, 1]], dtype=torch.float32, device="cpu")


@full_precision
def look_at(position: Float[Tensor, "3"], target: Float[Tensor, "3"], up: Float[Tensor, "3"]) -> Float[Tensor, "4 4"]:
    """World-to-camera matrix of a camera that faces `target` with `up` at the top of its image."""
    forward = normalize(target - position, dim=0)
    right = torch.linalg.cross(forward, up)
    if right.norm() < 1e-3:  # Straight above or below the target, any roll will do.
        right = torch.linalg.cross(forward, forward.roll(1) * forward.new_tensor([1, -1, 2]))
    right = normalize(right, dim=0)
    rotation = torch.stack([right, torch.linalg.cross(forward, right), forward])
    matrix = torch.eye(4, dtype=position.dtype, device=position.device)
    matrix[:3, :3] = rotation
    matrix[:3, 3] = -rotation @ position
    return matrix


@full_precision
def nearest_point(origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"]) -> Float[Tensor, "3"]:
    """The point nearest to all rays. Along parallel rays it is the one nearest to their origins."""
    unit = normalize(directions.double(), dim=-1)
    across = torch.eye(3, dtype=unit.dtype, device=unit.device) - unit[:, :, None] * unit[:, None, :]
    middle = origins.double().mean(0)
    pull = (across @ (origins - middle)[..., None]).sum(0)[:, 0]
    return (middle + torch.linalg.pinv(across.sum(0), rtol=1e-4, hermitian=True) @ pull).to(origins.dtype)
