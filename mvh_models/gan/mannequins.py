"""The posed bodies that a request dresses, upright on the floor and seen from any side."""

from dataclasses import dataclass
from functools import lru_cache

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize, pad

from mvh_models.body.layout import load_layout
from mvh_models.body.skeleton import JOINT
from mvh_models.config import BodySettings, PosedRequest
from mvh_models.gan.cameras import camera_labels, cameras_of
from mvh_models.geometry.batch import stack, to_device
from mvh_models.geometry.mesh import Layout, Mesh
from mvh_models.render.textures import FINER, Stencil
from mvh_models.synthetic.requested import requested_bodies

DISTANCE, ELEVATION, FILL = 3.2, 10.0, 0.9


@dataclass(frozen=True, eq=False)
class Mannequin:
    mesh: Mesh
    """In metres, with y up from the floor and the hips facing z."""
    layout: Layout

    def render(self, texture: Float[Tensor, "3 h w"], azimuth: float, width: int, height: int) -> Tensor:
        """On white, at one scale for every azimuth."""
        stencil, margins = _stencil(self, azimuth, width, height)
        return pad(to_device(stencil, texture.device).filled(texture[None])[0], margins, value=1)


@lru_cache(1)
def _stencil(body: Mannequin, azimuth: float, width: int, height: int) -> tuple[Stencil, tuple[int, int]]:
    """Of the columns that the body covers, and how many lie to their left and right. It serves a row of textures."""
    used = body.mesh.vertices.index_select(0, body.mesh.faces.flatten())
    middle = (used.amin(0) + used.amax(0)) / 2
    x, y, z = (used - middle).unbind(1)
    reach = x.hypot(z).max()
    span = max(float(2 * y.abs().max() + reach / 3), float(2 * reach * height / width))
    around, above = torch.tensor([[azimuth], [ELEVATION]], dtype=torch.float32)
    camera = cameras_of(camera_labels(around, above, DISTANCE, FILL * DISTANCE / span), width, height)[0]
    whole = Stencil.of(Mesh(body.mesh.vertices - middle, body.mesh.faces), body.layout, camera)
    covered = whole.light.amax(0).view(width, FINER).amax(1).sign()
    left, right = int(covered.argmax()), int(covered.flip(0).argmax())
    columns = slice(FINER * left, FINER * (width - right))
    return stack([Stencil(whole.places[:, columns], whole.light[:, columns])]), (left, right)


def mannequins(request: PosedRequest, count: int, settings: BodySettings, name: str) -> list[Mannequin]:
    body, posed, up = requested_bodies(request, count, settings, name)
    layout, made = load_layout(name, settings.models), {}
    for one in {id(one): one for one in posed}.values():
        joints = one.joints[0]
        left = normalize(joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]], dim=0)
        # A little of the way to the head settles the front of someone who lies on their side.
        left = left + 0.01 * normalize(joints[JOINT["neck"]] - joints[0], dim=0)
        axes = roma.special_gramschmidt(torch.stack([up, left], 1))[:, [1, 0, 2]] * torch.tensor([1, 1, -1])
        vertices = (one.vertices[0] - joints[0]) @ axes
        floor = vertices[body.faces, 1].min()
        made[id(one)] = Mannequin(Mesh(vertices - floor * torch.tensor([0, 1, 0]), body.faces), layout)
    return [made[id(one)] for one in posed]
