"""Poisson blending (Pérez et al., 2003) of a photographed face into textures."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import Body
from mvh_models.errors import UserError
from mvh_models.geometry.mesh import Layout
from mvh_models.io.images import read_image, to_pixels, to_tensor
from mvh_models.render.body_maps import FACE_VERTICES
from mvh_models.render.textures import texels

SIZE = 1024
"""Smaller textures are enlarged to this, so that the face keeps its detail."""
CROPPED = np.array([[0.3, 0.36], [0.7, 0.36], [0.5, 0.57]])
"""The eyes and the nose's tip in a picture that reaches from the brow to the chin, and from cheek to cheek."""
OVAL_DROP, OVAL_HALVES, OVAL_DEPTH = 0.4, (0.95, 1.25), 0.6
"""Of the blended patch, in distances between the eyes: its middle below them, its half axes, and its reach behind."""


class FacePatch:
    def __init__(self, path: Path, points: tuple[float, ...], body: Body, layout: Layout, size: int) -> None:
        photo, self.size = read_image(path), max(size, SIZE)
        marks = np.reshape(points, (3, 2)) if points else CROPPED * photo.shape[1::-1]
        if (marks < 0).any() or (marks > photo.shape[1::-1]).any() or np.linalg.det(marks[1:] - marks[0]) <= 0:
            raise UserError(
                f"face_points must lie in {path}, which is {photo.shape[1]}x{photo.shape[0]}, and give the eye on the "
                "left of the picture, the other eye, and the nose below them."
            )
        nose, right, left = body.template[FACE_VERTICES[body.name][:3]].numpy()
        eyes, apart = (right + left) / 2, np.linalg.norm(left - right)
        fragments, nearest = texels(layout, self.size)
        skin = fragments.interpolate(body.template[layout.vertex_of(body.faces)])[nearest].numpy()
        x, y, z = np.moveaxis(skin - eyes, -1, 0) / apart
        oval = (np.hypot(x / OVAL_HALVES[0], (y + OVAL_DROP) / OVAL_HALVES[1]) < 1) & (z > -OVAL_DEPTH)
        # The insides of the mouth and the eyes lie elsewhere on the texture.
        parts = cv2.findContours(oval.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        self.mask = cv2.fillPoly(np.zeros(oval.shape, np.uint8), [max(parts, key=cv2.contourArea)], [255])
        self.mask[[0, -1]] = self.mask[:, [0, -1]] = 0
        # At about the texture's scale, so that a large photo does not alias.
        scale = min(cv2.boundingRect(self.mask)[2] / np.linalg.norm(marks[1] - marks[0]), 1)
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        affine = cv2.getAffineTransform(np.stack([right, left, nose])[:, :2].copy(), (marks * scale - 0.5).astype("f"))
        places = cv2.transform(skin[..., :2].copy(), affine)
        self.patch = cv2.remap(photo, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def blended(self, texture: Float[Tensor, "3 h w"]) -> Float[Tensor, "3 size size"]:
        pixels = cv2.resize(to_pixels(texture), (self.size, self.size), interpolation=cv2.INTER_CUBIC)
        left, top, width, height = cv2.boundingRect(self.mask)
        middle = left + width // 2, top + height // 2
        return to_tensor(cv2.seamlessClone(self.patch, pixels, self.mask.copy(), middle, cv2.NORMAL_CLONE))
