"""The template as front and back maps, with one Gaussian for each pixel that it covers."""

import math

import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn.functional import grid_sample, normalize

from mvh_models.families.animatable_gaussians.clothes import diffused_weights
from mvh_models.families.animatable_gaussians.skeleton import JOINTS, Figure
from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision
from mvh_models.render.mesh import Fragments, rasterize

DISTANCE = 100.0
"""Metres from which the template is seen, which is as good as orthographic."""
MARGIN, NEIGHBOURS = 1.04, 3
UNUSED = -30.0
"""The opacity logit of the rows that the template does not fill."""


def _front_and_back(mesh: Mesh, side: int) -> list[Fragments]:
    low, high = mesh.vertices.aminmax(dim=0)
    centre, (_, up, forward) = (low + high) / 2, torch.eye(3)
    lens = intrinsics(side * DISTANCE / (MARGIN * float((high - low).max())), side / 2, side / 2)
    poses = (look_at(centre + sign * DISTANCE * forward, centre, up) for sign in (1, -1))
    return [rasterize(mesh, Camera(lens, pose, side, side)) for pose in poses]


class Template(nn.Module):
    """Until `cover` is called, it is a cloud about the pelvis."""

    joints: Float[Tensor, "55 3"]
    points: Float[Tensor, "3 n"]
    normals: Float[Tensor, "3 n"]
    weights: Float[Tensor, "55 n"]
    sizes: Float[Tensor, "n"]
    logits: Float[Tensor, "n"]
    pixels: Tensor
    """Each Gaussian's column and row, with the back map to the right of the front one."""
    side: Tensor
    """Of each map, in pixels."""
    shown: Tensor
    """For each pixel of the networks' front and back inputs, the Gaussian there, or -1."""

    def __init__(self, count: int, input_side: int) -> None:
        super().__init__()
        buffers = {
            "joints": torch.zeros(JOINTS, 3),
            "points": 0.3 * torch.randn(3, count),
            "normals": normalize(torch.randn(3, count), dim=0),
            "weights": torch.full((JOINTS, count), 1 / JOINTS),
            "sizes": torch.full((count,), -3.5),
            "logits": torch.zeros(count),
            "pixels": torch.randint(input_side, (count, 2)) * torch.tensor([2, 1]),
            "side": torch.tensor(input_side),
            "shown": torch.randint(count, (2, input_side, input_side)),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    @property
    def used(self) -> Tensor:
        return self.logits > UNUSED

    def cover(self, figure: Figure, clothes: Mesh | None, side: int, opacity: float) -> None:
        """Each pixel takes the outer of the body and the clothes."""
        mesh, skin, room = figure.mesh, len(figure.weights), len(self.sizes)
        if clothes is not None:
            mesh = Mesh(torch.cat([mesh.vertices, clothes.vertices]), torch.cat([mesh.faces, clothes.faces + skin]))
        while (count := sum(len(half.pixels) for half in _front_and_back(mesh, side))) > room:
            side = int(side * math.sqrt(room / count))
        halves = _front_and_back(mesh, side)
        points, normals = (
            torch.cat([h.interpolate(v) for h in halves]) for v in (mesh.vertices, mesh.vertex_normals())
        )
        on_skin = torch.cat([figure.weights, torch.zeros(len(mesh.vertices) - skin, JOINTS)])
        weights = torch.cat([half.interpolate(on_skin) for half in halves])
        if (loose := weights.sum(1) < 0.5).any():
            weights[loose] = diffused_weights(figure, points[loose], 0.02)
        gaps = torch.from_numpy(KDTree(points.numpy()).query(points.numpy(), NEIGHBOURS + 1)[0][:, 1:]).float()

        # The back is mirrored, so that a pixel has the same x and y in both maps.
        front, back = (half.pixels for half in halves)
        columns, rows = torch.cat([front % side, 2 * side - 1 - back % side]), torch.cat([front, back]) // side
        numbers = torch.full((side, 2 * side), -1).index_put_((rows, columns), torch.arange(count))
        inputs = self.shown.shape[1]
        sampled = (2 * torch.arange(2 * inputs) + 1) * side // (2 * inputs)
        self.shown.copy_(torch.stack(numbers[sampled[:inputs]][:, sampled].chunk(2, 1)))

        filled = torch.arange(room) % count
        self.joints.copy_(figure.joints)
        self.points.copy_(points[filled].T)
        self.normals.copy_(normalize(normals, dim=1)[filled].T)
        self.weights.copy_(weights[filled].T)
        self.sizes.copy_(gaps.square().mean(1).clamp_min(1e-7).log()[filled] / 2)
        self.logits.fill_(UNUSED)[:count] = math.log(opacity / (1 - opacity))
        self.pixels.copy_(torch.stack([columns, rows], 1)[filled])
        self.side.fill_(side)

    @full_precision
    def read(self, maps: Float[Tensor, "channels side two_sides"]) -> Float[Tensor, "channels n"]:
        """Each Gaussian's values in a front and a back map of any size."""
        places = (self.pixels + 0.5) * self.points.new_tensor([1, 2]) / self.side - 1
        return grid_sample(maps[None].float(), places[None, None], padding_mode="border", align_corners=False)[0, :, 0]
