"""Shapes and cameras as viser's scene nodes."""

import math
from typing import Any

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize
from trimesh import Trimesh
from viser import SceneApi

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh
from mvh_models.viewer.content import Pixels, Shape

FEW = 100
"""Points of a cloud whose points are drawn as markers."""
FINEST = 500
"""The smallest Gaussian drawn is so many times smaller than the whole."""


def points_of(shape: Shape) -> Float[Tensor, "n 3"]:
    points = shape.means if isinstance(shape, Gaussians) else torch.tensor(np.asarray(shape.vertices)).float()
    return points[points.isfinite().all(1)]


def bounds_of(points: Float[Tensor, "n 3"]) -> Float[Tensor, "2 3"]:
    """Without the strays."""
    return points[:: len(points) // 100_000 + 1].quantile(torch.tensor([0.005, 0.995]), 0)


def likely_up(points: Float[Tensor, "n 3"]) -> Float[Tensor, "3"]:
    """Along the longest axis: away from a floor at zero, or else towards the half with more of a person's surface."""
    bounds = bounds_of(points)
    axis = int(bounds.diff(dim=0).argmax())
    ends = bounds[:, axis]
    on_floor = ends.abs().min() < 0.2 * ends.diff()
    return torch.eye(3)[axis] * (1 if (ends.mean() if on_floor else points[:, axis].median() - ends.mean()) > 0 else -1)


def draw_shape(scene: SceneApi, name: str, shape: Shape) -> Any:
    if isinstance(shape, Gaussians):
        axes = (
            roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(normalize(shape.rotations, dim=1))) * shape.scales[:, None]
        )
        # In these units, half precision holds the covariances. viser drops splats under half a pixel, hence the blur.
        unit = max(float(bounds_of(points_of(shape)).diff(dim=0).norm()) / FINEST, 1e-9)
        covariances = axes @ axes.mT / unit**2 + torch.eye(3)
        arrays = shape.means / unit, covariances.clamp(-6e4, 6e4), shape.colours.clamp(0, 1), shape.opacities[:, None]
        return scene.add_gaussian_splats(name, *(array.numpy() for array in arrays), scale=unit)
    if isinstance(shape, Mesh):
        assert shape.colours is not None
        points, colours = shape.vertices.numpy(), (shape.colours.numpy() * 255).astype(np.uint8)
        if len(shape.faces):
            return scene.add_mesh_simple(name, points, shape.faces.numpy(), color=colours[0], cast_shadow=False)
        size = float(bounds_of(points_of(shape)).diff(dim=0).norm()) * (0.025 if len(points) < FEW else 0.005)
        return scene.add_point_cloud(name, points, colours, point_size=size, point_shape="circle", precision="float32")
    assert isinstance(shape, Trimesh)
    return scene.add_mesh_trimesh(name, shape, cast_shadow=False, receive_shadow=False)


def draw_camera(scene: SceneApi, name: str, camera: Camera, pixels: Pixels | None) -> Any:
    return scene.add_camera_frustum(
        name,
        fov=2 * math.atan(camera.height / 2 / float(camera.K[1, 1])),
        aspect=camera.width / camera.height,
        scale=0.13,
        thickness=0.004,
        image=pixels,
        wxyz=roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(camera.rotation.T)).numpy(),
        position=camera.position.numpy(),
        cast_shadow=False,
    )
