"""One scene from the pointmaps of every ordered pair of pictures.

Each pair has its own frame and scale. Similarities that make the pairs agree are found by generalised Procrustes
analysis, reweighted towards the least sum of distances: every step is in closed form, so no gradient descent is needed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.families.dust3r.heads import Pointmap
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.precision import full_precision

Edges = Mapping[tuple[int, int], tuple[Pointmap, Pointmap]]
SAMPLES = 3000
ROUNDS = 40
FOCAL_RANGE = (0.2, 20)
"""In lengths of the picture's longer side."""


@dataclass(frozen=True)
class Aligned:
    """One picture. The world is the first picture's camera frame, at an arbitrary scale."""

    camera: Camera
    depth: Float[Tensor, "h w"]
    confidence: Float[Tensor, "h w"]


@dataclass(frozen=True)
class Similarities:
    rotations: Float[Tensor, "*edges 3 3"]
    shifts: Float[Tensor, "*edges 3"]
    scales: Float[Tensor, "*edges"]

    @classmethod
    def between(cls, source: Tensor, target: Tensor, weights: Tensor) -> "Similarities":
        """The scale matches the clouds' spreads: the least-squares one would shrink the scene a little each round."""
        weights = (weights / weights.sum(-1, keepdim=True))[..., None]
        middles = [(weights * cloud).sum(-2, keepdim=True) for cloud in (source, target)]
        x, y = source - middles[0], target - middles[1]
        rotations = roma.special_procrustes((weights * y).mT @ x)
        scales = ((weights * y * y).sum((-1, -2)) / (weights * x * x).sum((-1, -2)).clamp_min(1e-30)).sqrt()
        return cls(rotations, (middles[1] - scales[..., None, None] * middles[0] @ rotations.mT)[..., 0, :], scales)

    def __getitem__(self, edge: int) -> "Similarities":
        return Similarities(self.rotations[edge], self.shifts[edge], self.scales[edge])

    def __call__(self, points: Float[Tensor, "... n 3"]) -> Float[Tensor, "... n 3"]:
        return self.scales[..., None, None] * points @ self.rotations.mT + self.shifts[..., None, :]


def _weights(pointmap: Pointmap) -> Float[Tensor, "pixels"]:
    return pointmap.log_confidence.flatten().square() + 1e-8


def fit_focal(points: Float[Tensor, "n 3"], offsets: Float[Tensor, "n 2"], weights: Float[Tensor, "n"]) -> float:
    """The least sum of distances between pixels' offsets from the centre and their points' projections (Weiszfeld)."""
    slopes, factors = points[:, :2] / points[:, 2:].clamp_min(1e-6), weights
    for _ in range(10):
        focal = (factors @ (slopes * offsets).sum(1)) / (factors @ slopes.square().sum(1)).clamp_min(1e-30)
        factors = weights / (offsets - focal * slopes).norm(dim=1).clamp_min(0.01)
    return float(focal)


def _chosen_pixels(weights: Float[Tensor, "pixels"]) -> Tensor:
    """Spread over the picture, more densely where it is confident."""
    steps = (torch.arange(SAMPLES, device=weights.device) + 0.5) / SAMPLES
    shares = weights.double().sqrt().cumsum(0)
    return torch.searchsorted(shares, steps * shares[-1]).clamp_max(len(weights) - 1)


def _first_guess(ends: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """Each picture's points in one frame, grown from the most confident pair along the most confident ones."""
    order = weights.mean(2).prod(1).argsort(descending=True).tolist()
    pairs = ends.tolist()
    placed = dict(zip(pairs[order[0]], points[order[0]], strict=True))
    while len(placed) <= ends.max():
        edge = next(edge for edge in order if (pairs[edge][0] in placed) != (pairs[edge][1] in placed))
        known = int(pairs[edge][1] in placed)
        move = Similarities.between(points[edge, known], placed[pairs[edge][known]], weights[edge, known])
        placed[pairs[edge][1 - known]] = move(points[edge, 1 - known])
    return torch.stack([placed[index] for index in range(len(placed))])


def _agree(ends: Tensor, points: Float[Tensor, "edges 2 n 3"], weights: Float[Tensor, "edges 2 n"]) -> Similarities:
    scene, factors = _first_guess(ends, points, weights), weights
    floor = 0.003 * scene.flatten(0, 1).std(0).norm().clamp_min(1e-12)
    members = (ends.flatten() == torch.arange(len(scene), device=ends.device)[:, None]).to(points)
    for _ in range(ROUNDS):
        moves = Similarities.between(points.flatten(1, 2), scene[ends].flatten(1, 2), factors.flatten(1))
        moved = moves(points.flatten(1, 2)).view_as(points)
        sums = members @ (torch.cat([moved, torch.ones_like(moved[..., :1])], -1) * factors[..., None]).flatten(
            0, 1
        ).flatten(1)
        sums = sums.view(len(scene), -1, 4)
        scene = sums[..., :3] / sums[..., 3:]
        factors = weights / (moved - scene[ends]).norm(dim=-1).maximum(floor)
    return moves


@full_precision
def align(edges: Edges) -> list[Aligned]:
    """`edges[i, j]` holds the points of pictures i and j in the frame of camera i."""
    pairs, count = list(edges), max(map(max, edges)) + 1
    own = [[edge for edge, pair in enumerate(pairs) if pair[0] == index] for index in range(count)]
    pixels = [_chosen_pixels(sum(_weights(edges[pairs[edge]][0]) for edge in mine)) for mine in own]  # type: ignore[arg-type]
    sides = [
        (pointmap, pixels[index]) for pair, maps in edges.items() for index, pointmap in zip(pair, maps, strict=True)
    ]
    points = torch.stack([pointmap.points.flatten(0, 1)[chosen] for pointmap, chosen in sides]).unflatten(0, (-1, 2))
    weights = torch.stack([_weights(pointmap)[chosen] for pointmap, chosen in sides]).unflatten(0, (-1, 2))
    moves = _agree(torch.tensor(pairs, device=points.device), points, weights)

    # A pair's frame is its first camera's, so its similarity is an estimate of that camera's pose.
    trust, poses = weights.mean(2).prod(1), []
    for mine in own:
        shares = trust[mine] / trust[mine].sum()
        rotation = roma.special_procrustes((shares[:, None, None] * moves.rotations[mine]).sum(0))
        poses.append(roma.Rigid(rotation, shares @ moves.shifts[mine]))

    def picture(index: int) -> Aligned:
        seen = [(edge, edges[pair][pair.index(index)]) for edge, pair in enumerate(pairs) if index in pair]
        height, width = seen[0][1].log_excess.shape
        to_camera = poses[index].inverse()
        depths = sum(_weights(m) * to_camera[None].apply(moves[edge](m.points.flatten(0, 1)))[:, 2] for edge, m in seen)
        depth = (depths / sum(_weights(m) for _, m in seen)).clamp_min(1e-6).view(height, width)  # type: ignore[union-attr]
        offsets = torch.stack([pixels[index] % width + (1 - width) / 2, pixels[index] // width + (1 - height) / 2], 1)
        mine, longer = own[index], max(width, height)
        focal = fit_focal(points[mine, 0].flatten(0, 1), offsets.repeat(len(mine), 1), weights[mine, 0].flatten())
        lens = intrinsics(min(max(focal, FOCAL_RANGE[0] * longer), FOCAL_RANGE[1] * longer), width / 2, height / 2)
        camera = Camera(lens.to(depth), (to_camera @ poses[0]).to_homogeneous(), width, height)
        return Aligned(camera, depth, torch.stack([m.log_confidence for _, m in seen]).amax(0).exp())

    return [picture(index) for index in range(count)]
