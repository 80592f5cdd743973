"""GET3D's generator: two latents, triplanes for each, and small networks that read a surface and its colours."""

from dataclasses import dataclass
from math import sqrt

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, leaky_relu, pad

from mvh_models.families.get3d.settings import ShapeSettings
from mvh_models.families.get3d.start import body_distances
from mvh_models.families.get3d.tetrahedra import march
from mvh_models.gan.layers import GAIN, SLOPE, Dense, Mapping, ToPicture
from mvh_models.gan.networks import Level, Styles
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision

PLANES = [[1, 0], [1, 2], [0, 2]]
"""The axes along each plane's rows and columns."""
Planes = Float[Tensor, "h w 3 features"]
Affine = tuple[Tensor, Tensor]


class ModulatedDense(nn.Module):
    def __init__(self, latent: int, inputs: int, outputs: int, gain: float = 1, demodulated: bool = True) -> None:
        super().__init__()
        self.affine, self.gain, self.demodulated = Dense(latent, inputs, start=1), gain, demodulated
        self.weight, self.bias = nn.Parameter(torch.randn(inputs, outputs)), nn.Parameter(torch.zeros(outputs))

    def forward(self, w: Float[Tensor, "n latent"]) -> list[Affine]:
        """Each person's own matrix and bias."""
        weights = self.affine(w)[..., None] * self.weight
        scale = (
            (weights.square().sum(1, keepdim=True) + 1e-8).rsqrt() if self.demodulated else 1 / sqrt(len(self.weight))
        )
        return [(matrix, self.gain * self.bias) for matrix in self.gain * scale * weights]


@dataclass(frozen=True)
class Reader:
    """One person's network with one hidden layer."""

    hidden: Affine
    last: Affine

    def __call__(self, features: Tensor) -> Tensor:
        return self.finish(features @ self.hidden[0] + self.hidden[1])

    def finish(self, hidden: Tensor) -> Tensor:
        return leaky_relu(hidden, SLOPE, inplace=True) @ self.last[0] + self.last[1]


class Readers(nn.Module):
    def __init__(self, net: ShapeSettings, outputs: int) -> None:
        super().__init__()
        self.hidden = ModulatedDense(net.latent, net.features, net.features, GAIN)
        self.last = ModulatedDense(net.latent, net.features, outputs)

    def forward(self, styles: Styles) -> list[Reader]:
        return [*map(Reader, self.hidden(styles[:, -2]), self.last(styles[:, -1]))]


@dataclass(frozen=True)
class Person:
    mesh: Mesh
    """In metres about the person's middle, with y up and z forward."""
    rest: Float[Tensor, "vertices 3"]
    """Where each vertex lay before the grid was moved, from -1 to 1 across it."""
    planes: Planes
    texture: Reader
    to_colour: Affine
    penalties: dict[str, Tensor]

    @full_precision
    def colours(self, rest: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """About -1 to 1."""
        height, width = self.planes.shape[:2]
        last = rest.new_tensor([height - 1, width - 1])
        places = (rest[:, PLANES] / 2 + 0.5).clamp(0, 1) * last
        corners = places.detach().floor().minimum(last - 1)
        down, across = (places - corners).unbind(2)
        weights = torch.stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across], 2)
        rows, columns = corners.long().unbind(2)
        first = 3 * (rows * width + columns) + torch.arange(3, device=rest.device)
        index = first[..., None] + 3 * first.new_tensor([0, 1, width, width + 1])
        # Gathering rows keeps the gradient channels-last, where grid_sample's would be copied at every level.
        found = self.planes.flatten(0, 2).index_select(0, index.flatten()).unflatten(0, (len(rest), 12))
        features = (found * weights.flatten(1)[..., None]).sum(1)
        return self.texture(features) @ self.to_colour[0] + self.to_colour[1]


class ShapeGenerator(nn.Module):
    start: Tensor | None

    def __init__(self, net: ShapeSettings) -> None:
        super().__init__()
        self.net, width = net, 3 * net.features
        planes = net.model_copy(update={"size": net.planes, "channels": net.plane_channels or net.channels})
        self.shape_mapping, self.texture_mapping = (
            Mapping(net.latent, 0, net.latent, net.mapping, net.mapping_pace) for _ in range(2)
        )
        self.const = nn.Parameter(torch.randn(planes.channels_at(4), 4, planes.width_at(4)))
        self.levels = nn.ModuleList(Level(planes, height, width) for height in planes.levels)
        self.to_texture = nn.ModuleList(ToPicture(planes, height, width) for height in planes.levels)
        self.distance, self.move, self.texture = (Readers(net, outputs) for outputs in (1, 3, net.colour_features))
        self.to_colour = ModulatedDense(net.latent, net.colour_features, 3, demodulated=False)
        self.slots = 3 * len(self.levels) + 1, len(self.levels) + 2
        """Of shape and of texture styles."""
        self.register_buffer("start", None, persistent=False)
        if net.start == "body":
            index = torch.arange(torch.Size(net.counts).numel(), device="cpu")
            self.start = body_distances(self._positions(index).view(*net.counts, 3)) / net.cell
            for level in self.levels:
                nn.init.zeros_(level.get_parameter("torgb.weight"))

    def _indices(self, flat: Int[Tensor, "n"]) -> tuple[Tensor, Tensor, Tensor]:
        _, rows, columns = self.net.counts
        return flat // (rows * columns), flat // columns % rows, flat % columns

    def _positions(self, flat: Int[Tensor, "n"]) -> Float[Tensor, "n 3"]:
        return (torch.stack(self._indices(flat), 1) - (flat.new_tensor(self.net.counts) - 1) / 2) * self.net.cell

    def _planes(self, shape: Styles, texture: Styles) -> tuple[Tensor, Tensor]:
        slots, x = iter(shape.unbind(1)), self.const.expand(len(shape), -1, -1, -1)
        geometry = colours = None
        for level, to_texture, style in zip(self.levels, self.to_texture, texture.unbind(1), strict=False):
            assert isinstance(level, Level)
            if level.conv0:
                x = level.conv0(x, next(slots), None)
            x = level.conv1(x, next(slots), None)
            geometry, colours = level.torgb(x, next(slots), geometry), to_texture(x, style, colours)
        assert geometry is not None and colours is not None
        return geometry, colours

    def forward(self, shape: Styles, texture: Styles) -> list[Person]:
        geometry, colours = self._planes(shape, texture)
        sizes = ([self.net.counts[axis] for axis in axes] for axes in PLANES)
        grids = [
            interpolate(plane.movedim(-1, 1), size, mode="bilinear", align_corners=True).movedim(1, -1).unbind()
            for plane, size in zip(geometry.movedim(1, -1).chunk(3, -1), sizes, strict=True)
        ]
        surfaces = map(self._surface, zip(*grids, strict=True), self.distance(shape), self.move(shape))
        looks = zip(
            colours.movedim(1, -1).unflatten(-1, (3, -1)),
            self.texture(texture),
            self.to_colour(texture[:, -1]),
            strict=True,
        )
        return [Person(mesh, rest, *look, terms) for (mesh, rest, terms), look in zip(surfaces, looks, strict=True)]

    @torch.no_grad()
    def _inside(self, grids: tuple[Tensor, ...], distance: Reader) -> Tensor:
        """The first layer is linear, so it runs on the planes and not on every point."""
        yx, yz, xz = (grid @ distance.hidden[0] for grid in grids)
        hidden = (yx.transpose(0, 1).contiguous()[:, :, None] + (yz + distance.hidden[1])).add_(xz[:, None])
        distances = distance.finish(hidden)[..., 0]
        inside = distances < (0 if self.start is None else -self.start)
        return pad(inside[1:-1, 1:-1, 1:-1], [1] * 6)

    @full_precision
    def _surface(
        self, grids: tuple[Tensor, ...], distance: Reader, move: Reader
    ) -> tuple[Mesh, Tensor, dict[str, Tensor]]:
        """Distances are in cells. Only points beside the surface are computed with gradients."""
        net, inside = self.net, self._inside(grids, distance)
        if empty := not inside.any():
            inside[tuple(count // 2 for count in net.counts)] = True
        ends, faces = march(inside)
        beside = torch.zeros_like(inside).flatten().index_fill_(0, ends.flatten(), True)
        points, ends = beside.nonzero()[:, 0], (beside.cumsum(0) - 1)[ends]
        index = self._indices(points)
        a, b, c = (
            grid.flatten(0, 1).index_select(0, index[row] * net.counts[column] + index[column])
            for grid, (row, column) in zip(grids, PLANES, strict=True)
        )
        features = a + b + c
        learnt, moves = distance(features), move(features).tanh() * (net.reach or net.cell / 2)
        distances = learnt if self.start is None else learnt + self.start.flatten()[points, None]
        within = inside.flatten()[points, None]
        # Where a point was forced to one side, its distance may say otherwise.
        gaps = torch.where(within, -distances, distances).clamp_min(0) + 0.01
        table = torch.cat([gaps, distances, self._positions(points), moves, learnt * net.cell], 1)
        first, second = (table.index_select(0, end) for end in ends.T)
        rest, moved = first[:, 2:8].lerp(second[:, 2:8], first[:, :1] / (first[:, :1] + second[:, :1])).chunk(2, 1)
        signs = within[ends[:, 0], 0].to(table.dtype)
        penalties = {
            "crossings": binary_cross_entropy_with_logits(first[:, 1], signs)
            + binary_cross_entropy_with_logits(second[:, 1], 1 - signs),
            "smoothness": ((first - second)[:, 5:] / net.cell).square().sum(1).mean(),
            "empty": empty * distances.abs().mean(),
        }
        halves = (rest.new_tensor(net.counts) - 1) * net.cell / 2
        return Mesh(rest + moved, faces), rest.detach() / halves, penalties
