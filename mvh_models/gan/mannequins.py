"""The posed bodies that a request dresses, upright on the floor and seen from any side."""

from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.body.layout import load_layout
from mvh_models.body.skeleton import JOINT
from mvh_models.config import BodySettings, PosedRequest
from mvh_models.gan.cameras import camera_labels, cameras_of
from mvh_models.geometry.batch import stack, to_device
from mvh_models.geometry.mesh import Layout, Mesh
from mvh_models.render.textures import Stencil
from mvh_models.synthetic.requested import requested_bodies

DISTANCE, ELEVATION, FILL = 3.2, 10.0, 0.9


@dataclass(frozen=True)
class Mannequin:
    mesh: Mesh
    """In metres, with y up from the floor and the hips facing z."""
    layout: Layout

    def render(self, texture: Float[Tensor, "3 h w"], azimuth: float, width: int, height: int) -> Tensor:
        """On white, at one scale for every azimuth."""
        used = self.mesh.vertices[self.mesh.faces.flatten()]
        middle = (used.amin(0) + used.amax(0)) / 2
        x, y, z = (used - middle).unbind(1)
        reach = x.hypot(z).max()
        span = max(float(2 * y.abs().max() + reach / 3), float(2 * reach * height / width))
        around, above = torch.tensor([[azimuth], [ELEVATION]], dtype=torch.float32)
        camera = cameras_of(camera_labels(around, above, DISTANCE, FILL * DISTANCE / span), width, height)[0]
        stencil = Stencil.of(Mesh(self.mesh.vertices - middle, self.mesh.faces), self.layout, camera)
        return to_device(stack([stencil]), texture.device).filled(texture[None])[0]


def mannequins(request: PosedRequest, count: int, settings: BodySettings, name: str) -> list[Mannequin]:
    body, posed, up = requested_bodies(request, count, settings, name)
    layout, made = load_layout(name, settings.models), []
    for one in posed:
        joints = one.joints[0]
        left = normalize(joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]], dim=0)
        # A little of the way to the head settles the front of someone who lies on their side.
        left = left + 0.01 * normalize(joints[JOINT["neck"]] - joints[0], dim=0)
        axes = roma.special_gramschmidt(torch.stack([up, left], 1))[:, [1, 0, 2]] * torch.tensor([1, 1, -1])
        vertices = (one.vertices[0] - joints[0]) @ axes
        floor = vertices[body.faces, 1].min()
        made.append(Mannequin(Mesh(vertices - floor * torch.tensor([0, 1, 0]), body.faces), layout))
    return made
