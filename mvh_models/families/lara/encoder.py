"""Picture features: a DINO vision transformer, modulated by each patch's ray."""

from math import pi, sqrt

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize, silu

from mvh_models.families.lara.settings import NetSettings
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision
from mvh_models.metrics.image import imagenet_normalised
from mvh_models.nn.transformer import Block, PatchEmbedding, layer_norm


def harmonics(vectors: Float[Tensor, "... 3"]) -> Float[Tensor, "... 16"]:
    """Real spherical harmonics to degree 3. Moments are not unit vectors, so the polynomials' form matters."""
    x, y, z = vectors.unbind(-1)
    ring, tall = x * x - y * y, 5 * z * z - 1
    degrees = [
        [(1 / 4, torch.ones_like(x))],
        [(3 / 4, -y), (3 / 4, z), (3 / 4, -x)],
        [(15 / 4, x * y), (15 / 4, -y * z), (5 / 16, 3 * z * z - 1), (15 / 4, -x * z), (15 / 16, ring)],
        [(35 / 32, y * (y * y - 3 * x * x)), (105 / 4, x * y * z), (21 / 32, -y * tall), (7 / 16, z * (tall - 2))],
        [(21 / 32, -x * tall), (105 / 16, z * ring), (35 / 32, x * (3 * y * y - x * x))],
    ]
    return torch.stack([sqrt(norm / pi) * polynomial for row in degrees for norm, polynomial in row], -1)


@full_precision
def ray_codes(camera: Camera) -> Float[Tensor, "views h w 32"]:
    """Harmonics of each ray's Plücker coordinates."""
    directions = normalize(camera.rays(), dim=-1)
    moments = torch.linalg.cross(camera.position[:, None, None], directions)
    return torch.cat([harmonics(directions), harmonics(moments)], -1)


class VisionTransformer(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net, width = net, net.encoder_width
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + net.positions**2, width))
        self.patch_embed = PatchEmbedding(net.patch, width)
        self.blocks = nn.Sequential(*(Block(width, net.encoder_heads) for _ in range(net.encoder_depth)))
        self.norm = layer_norm(width)

    def forward(self, pictures: Float[Tensor, "views 3 h w"]) -> Float[Tensor, "views rows columns width"]:
        grid = [side // self.net.patch for side in pictures.shape[2:]]
        table = self.pos_embed[:, 1:].mT.unflatten(2, (self.net.positions, -1))
        if list(table.shape[2:]) != grid:
            table = interpolate(table, grid, mode="bicubic", antialias=True)
        patches = self.patch_embed(imagenet_normalised(pictures)) + table.flatten(2).mT
        first = (self.cls_token + self.pos_embed[:, :1]).expand(len(pictures), -1, -1)
        return self.norm(self.blocks(torch.cat([first, patches], 1)))[:, 1:].unflatten(1, grid)


class Encoder(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.dino, self.norm = VisionTransformer(net), layer_norm(net.encoder_width)
        self.modulation = nn.Linear(32, 2 * net.encoder_width)

    def forward(self, pictures: Float[Tensor, "views 3 h w"], camera: Camera) -> Float[Tensor, "views width _h _w"]:
        features = self.norm(self.dino(pictures))
        codes = ray_codes(camera.resized(features.shape[2], features.shape[1]))
        shift, scale = self.modulation(silu(codes)).chunk(2, -1)
        return torch.addcmul(shift, features, 1 + scale).movedim(-1, 1)
