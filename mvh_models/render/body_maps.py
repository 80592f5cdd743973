"""Pictures of a posed body, each in the convention of the public ControlNet for it."""

import colorsys
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.body.model import Body, PosedBody
from mvh_models.body.skeleton import BODY_JOINTS, JOINT
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import Fragments, rasterize

MapKind = Literal["normal", "depth", "parts", "skeleton"]
FACE_VERTICES = {
    "open": [279, 1060, 7752, 5515, 12114],
    "smpl": [332, 6260, 2800, 4071, 583],
    "smplx": [9120, 9929, 9448, 616, 6],
}
"""The nose, the right and left eye, and the right and left ear."""
LIMB_JOINTS = [
    JOINT[f"{side}_{name}"]
    for names in ("shoulder elbow wrist", "hip knee ankle")
    for side in ("right", "left")
    for name in names.split()
]
BONES = [(1, 2), (1, 5), (2, 3), (3, 4), (5, 6), (6, 7), (1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13)]
BONES += [(1, 0), (0, 14), (14, 16), (0, 15), (15, 17)]
"""Between OpenPose's 18 keypoints, in the order of their colours."""
RAINBOW = 255 * np.array([colorsys.hsv_to_rgb(index / 18, 1, 1) for index in range(18)])
FARTHEST = 0.25
"""The grey of the body's farthest point in a depth map, which sets it off from the black ground."""


@cache
def _part_colours(body: Body) -> Float[Tensor, "vertices 3"]:
    """A colour for each of the 22 joints, with neighbours far apart in hue. Fingers go with the wrist."""
    owner = list(range(len(body.parents)))
    for joint in range(BODY_JOINTS, len(owner)):
        owner[joint] = owner[int(body.parents[joint])]
    colours = [colorsys.hsv_to_rgb(joint * 0.382 % 1, 0.9, 1 - 0.35 * (joint % 2)) for joint in owner]
    return torch.tensor(colours, device="cpu")[body.weights.argmax(1)]


@cache
def _garment_regions(body: Body) -> Float[Tensor, "vertices 2"]:
    joints, (x, y, _) = body.joint_regressor @ body.template, body.template.T
    hip, knee, shoulder = (joints[JOINT[f"left_{name}"]] for name in ("hip", "knee", "shoulder"))
    up_the_trunk, down_the_thigh = (y - hip[1]) / (shoulder[1] - hip[1]), (y - hip[1]) / (knee[1] - hip[1])
    chest = (up_the_trunk > 0.35) & (up_the_trunk < 0.85) & (x.abs() < shoulder[0])
    return torch.stack([chest, (down_the_thigh > 0.2) & (down_the_thigh < 0.48)], 1).float()


@dataclass(frozen=True)
class BodyMaps:
    body: Body
    posed: PosedBody
    """One frame."""
    camera: Camera

    @cached_property
    def _mesh(self) -> Mesh:
        return Mesh(self.posed.vertices[0], self.body.faces)

    @cached_property
    def _seen(self) -> Fragments:
        return rasterize(self._mesh, self.camera)

    def __call__(self, kinds: tuple[MapKind, ...]) -> UInt8[Tensor, "channels h w"]:
        """Three channels for each kind."""
        maps = {"normal": self._normal, "depth": self._depth, "parts": self._parts, "skeleton": self._skeleton}
        return (torch.cat([maps[kind]() for kind in kinds], -1).permute(2, 0, 1) * 255).round().byte()

    def garment_regions(self) -> Bool[Tensor, "2 h w"]:
        """The chest and back, which any top covers, and the upper thighs, which any bottom does."""
        return self._seen.image(self._seen.interpolate(_garment_regions(self.body)) > 0.5).permute(2, 0, 1)

    def _normal(self) -> Tensor:
        """Red is left, green up and blue towards the viewer. The ground is a wall that faces them."""
        normals = normalize(self._seen.interpolate(self._mesh.vertex_normals()), dim=-1) @ self.camera.rotation.T
        wall = normals.new_tensor([0.5, 0.5, 1])
        return self._seen.image(0.5 - normals / 2 - wall) + wall

    def _depth(self) -> Tensor:
        """Near is white."""
        closeness = 1 / self._seen.depth
        if len(closeness):
            closeness = (closeness - closeness.min()) / (closeness.max() - closeness.min()).clamp_min(1e-6)
        return self._seen.image(FARTHEST + (1 - FARTHEST) * closeness)[..., None].expand(-1, -1, 3)

    def _parts(self) -> Tensor:
        return self._seen.image(self._seen.interpolate(_part_colours(self.body)))

    def _skeleton(self) -> Tensor:
        """OpenPose's drawing. A point of the face is left out when hidden, which is what tells back from front."""
        limbs, face = self.posed.joints[0, LIMB_JOINTS], self._mesh.vertices[FACE_VERTICES[self.body.name]]
        pixels, depth = self.camera.project(torch.cat([face[:1], (limbs[:1] + limbs[3:4]) / 2, limbs, face[1:]]))
        height, width = self.camera.height, self.camera.width
        nearest = self._seen.image(self._seen.depth, torch.inf)
        shown = (
            depth < nearest[pixels[:, 1].long().clamp(0, height - 1), pixels[:, 0].long().clamp(0, width - 1)] + 0.04
        )
        shown[1:14] = True
        canvas, points, radius = np.zeros((height, width, 3), np.uint8), pixels.numpy(), max(round(height / 128), 1)
        for (a, b), colour in zip(BONES, RAINBOW, strict=False):
            if shown[a] and shown[b]:
                across, down = points[a] - points[b]
                middle, half = ((points[a] + points[b]) / 2).astype(int).tolist(), int(np.hypot(across, down) / 2)
                cv2.ellipse(
                    canvas,
                    middle,
                    (half, radius),
                    float(np.degrees(np.arctan2(down, across))),
                    0,
                    360,
                    0.6 * colour,
                    -1,
                )
        for point, colour in zip(points[shown], RAINBOW[shown], strict=True):
            cv2.circle(canvas, point.astype(int).tolist(), radius, colour, -1)
        return torch.from_numpy(canvas) / 255
