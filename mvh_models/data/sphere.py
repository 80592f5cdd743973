"""A sphere round a person, and cameras that hold it at one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.crop import Subject
from mvh_models.data.view import View
from mvh_models.geometry.camera import Camera, intrinsics, look_at

MARGIN = 1.03


@dataclass(frozen=True)
class Sphere:
    centre: Float[Tensor, "*batch 3"]
    radius: Float[Tensor, "*batch"]
    up: Float[Tensor, "*batch 3"]

    @classmethod
    def around(cls, views: Sequence[View], subject: Subject, up: Float[Tensor, "3"]) -> Self:
        rims = [
            view.camera.position + rays * view.camera.depth_of(subject.centre)
            for view, rays in zip(views, subject.outlines, strict=True)
        ]
        heights = (torch.cat(rims) - subject.centre) @ up
        centre = subject.centre + up * (heights.max() + heights.min()) / 2
        return cls(centre, MARGIN * (torch.cat(rims) - centre).norm(dim=1).max(), up)

    def camera(self, position: Float[Tensor, "3"], width: int, height: int) -> Camera:
        """Upright, looking at the centre, and just holding the sphere."""
        cotangent = (((position - self.centre).norm() / self.radius).square() - 1).clamp_min(0.25).sqrt()
        lens = intrinsics(float(min(width, height) / 2 * cotangent), width / 2, height / 2)
        return Camera(lens.to(position.device), look_at(position, self.centre, self.up), width, height)
