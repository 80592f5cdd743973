"""A head that builds its points from a relief and a camera.

The published heads must learn from examples how to turn one picture's points into the other's frame, which a short run
does not. This one says how the subject lies in each picture, and the turn is computed.
"""

from dataclasses import dataclass, replace

import roma
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad, pixel_shuffle

from mvh_models.families.dust3r.heads import Grid, Pointmap
from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.geometry.precision import full_precision

WIDTH = 32
GAIN = 0.2
"""On what is predicted, so that large updates do not drown a person's small relief."""
USUAL_FOCAL, USUAL_FIELD = 1.6, 2.0
"""In lengths of the picture's longer side, and that length at the subject in metres."""


@dataclass(frozen=True)
class Posed:
    """In the picture's own frame."""

    pointmap: Pointmap
    middle: Float[Tensor, "batch 3 1"]
    votes: Float[Tensor, "batch tokens 3 3"]
    """Each token's estimate of the matrix that turns the subject's axes into the camera's."""
    weights: Float[Tensor, "batch tokens"]

    @property
    def orientation(self) -> Float[Tensor, "batch 3 3"]:
        return (self.votes * self.weights[..., None, None]).sum(1)

    @full_precision
    def seen_from(self, other: "Posed") -> Pointmap:
        """The turn has losses of its own: near an undecided orientation its gradient is unbounded."""
        turn = roma.special_procrustes((other.orientation @ self.orientation.mT).detach().nan_to_num())
        points = self.pointmap.points.movedim(-1, 1)
        moved = torch.baddbmm(other.middle - turn @ self.middle, turn, points.flatten(2))
        return replace(self.pointmap, points=moved.view_as(points).movedim(1, -1))


class PosedHead(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.patch = net.patch
        self.spread, self.side = (
            nn.Linear(net.decoder_width, WIDTH * (net.patch // 4) ** 2),
            nn.Conv2d(net.stem, WIDTH, 1),
        )
        self.mix, self.out = nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.Linear(WIDTH, 2 * 4**2)
        self.camera = nn.Linear(net.decoder_width, 9 + 4)

    def forward(self, tokens: Grid, detail: Float[Tensor, "batch stem h w"]) -> Posed:
        x = rearrange(self.spread(tokens), "b h w (y x c) -> b (h y) (w x) c", c=WIDTH, y=self.patch // 4)
        x = x + self.side(detail).movedim(1, -1)
        return self._posed(tokens, x + self.mix(x.relu().movedim(-1, 1)).relu().movedim(1, -1))

    @full_precision
    def _posed(self, tokens: Grid, features: Float[Tensor, "batch h w width"]) -> Posed:
        raw = pixel_shuffle(self.out(features.float()).movedim(-1, 1).contiguous(), 4)
        relief, log_excess = GAIN * raw[:, :1], raw[:, 1]
        weights = avg_pool2d(log_excess.detach()[:, None].sigmoid() + 1e-6, self.patch).flatten(1)
        weights = weights / weights.sum(1, keepdim=True)
        votes, camera = (GAIN * self.camera(tokens.flatten(1, 2).float())).split([9, 4], -1)
        focal, field, across = (camera * weights[..., None]).sum(1)[..., None].split([1, 1, 2], 1)
        focal, field = USUAL_FOCAL * focal.exp(), USUAL_FIELD * field.exp()

        size, distance = log_excess.shape[1:], focal * field
        axes = [(torch.arange(side, device=raw.device) + (1 - side) / 2) / max(size) for side in size[::-1]]
        rays = pad(torch.stack(torch.meshgrid(axes, indexing="xy")) / focal[..., None], (0, 0, 0, 0, 0, 1), value=1)
        points = rays * (distance[..., None] + relief).clamp_min(0.01)
        middle = torch.cat([across, distance], 1)
        return Posed(Pointmap(points.movedim(1, -1), log_excess), middle, votes.unflatten(-1, (3, 3)), weights)
