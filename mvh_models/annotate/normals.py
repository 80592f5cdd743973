"""Normal maps, as MVHumanNet++ stores them: x right, y up and z towards the camera."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import distance_transform_edt

from mvh_models.annotate.expectation import Mask
from mvh_models.annotate.masks import SAPIENS_SIZE
from mvh_models.annotate.networks import Pixels, Window
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize

Normals = Float[np.ndarray, "h w 3"]


def body_normals(mesh: Mesh, camera: Camera, mask: Mask) -> Normals:
    """Clothes beyond the body take the normal of its nearest pixel."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    seen = rasterize(mesh, camera.window(left, top, width, height))
    facing = seen.image(seen.interpolate(mesh.vertex_normals()) @ camera.rotation.T).numpy() * (1, -1, -1)
    normals = np.zeros((*mask.shape, 3), np.float32)
    if len(seen.pixels):
        nearest = distance_transform_edt(~facing.any(2), return_distances=False, return_indices=True)
        normals[top : top + height, left : left + width] = facing[*nearest]
    return normals


def estimated_normals(network: Any, pixels: Pixels, mask: Mask) -> Normals:
    window = Window.about(np.argwhere(mask)[:, ::-1], SAPIENS_SIZE, 1.1)
    found = network(window.cut(pixels).to(network.device)).normals[0]
    return window.pasted(found, (mask.shape[1], mask.shape[0]), 0)


def encoded(normals: Normals, mask: Mask) -> UInt8[np.ndarray, "h w 3"]:
    picture, inside = np.full(normals.shape, 127, np.uint8), normals[mask]
    picture[mask] = np.rint(127.5 + 127.5 * inside / np.linalg.norm(inside, axis=1, keepdims=True).clip(1e-6))
    return picture
