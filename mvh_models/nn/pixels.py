"""Working on a picture's foreground only."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor


def rows_of(maps: Float[Tensor, "views c h w"]) -> Float[Tensor, "pixels c"]:
    """One row per pixel; free for channels-last maps."""
    return maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1])


def joined(*maps: Float[Tensor, "views _c h w"]) -> Float[Tensor, "views c h w"]:
    """The maps' channels together, channels-last whatever their own layouts are."""
    return torch.cat([part.movedim(1, -1) for part in maps], -1).movedim(-1, 1)


def contiguous_gradient(x: Tensor) -> Tensor:
    """`x`, whose gradient is copied into its layout once, so that larger operations before it run unstrided."""
    return x.flatten().view_as(x)


@dataclass(frozen=True)
class Pixels:
    """The chosen pixels of each view, padded to one length with pixels that are not chosen."""

    index: Int[Tensor, "views n"]
    """Into a view's flattened picture."""
    valid: Bool[Tensor, "views n"]
    height: int
    width: int

    @classmethod
    def where(cls, mask: Bool[Tensor, "views h w"]) -> "Pixels":
        flat = mask.flatten(1)
        counts = flat.sum(1, keepdim=True)
        # A stable partition by running counts, which is several times quicker than sorting.
        seen = flat.cumsum(1)
        position = torch.arange(flat.shape[1], device=mask.device).expand_as(flat)
        order = torch.empty_like(seen).scatter_(1, torch.where(flat, seen - 1, counts + position - seen), position)
        length = max(int(counts.max()), 1)
        return cls(order[:, :length], position[:, :length] < counts, *mask.shape[1:])

    def split(self, mask: Bool[Tensor, "views h w"]) -> "Pixels":
        """The four pixels of a twice as large `mask` within each of these; those outside it are padding."""
        corner = 2 * self.index + 2 * self.width * (self.index // self.width)
        index = (corner[..., None] + corner.new_tensor([0, 1, 2 * self.width, 2 * self.width + 1])).flatten(1)
        return Pixels(index, mask.flatten(1).gather(1, index), 2 * self.height, 2 * self.width)

    def _rows(self, shrink: int = 1) -> Int[Tensor, "all"]:
        width, index = self.width // shrink, self.index
        if shrink > 1:
            index = index // self.width // shrink * width + index % self.width // shrink
        return (
            index + torch.arange(len(index), device=index.device)[:, None] * (self.height // shrink * width)
        ).flatten()

    def gather(self, maps: Float[Tensor, "views c h w"]) -> Float[Tensor, "views n c"]:
        """The values at these pixels. A smaller map is read at the pixels that contain them."""
        return rows_of(maps).index_select(0, self._rows(self.width // maps.shape[-1])).unflatten(0, self.index.shape)

    def scatter(self, values: Float[Tensor, "views n c"]) -> Float[Tensor, "views c h w"]:
        """Channels-last maps that are zero elsewhere."""
        canvas = values.new_zeros(len(values) * self.height * self.width, values.shape[-1])
        canvas.index_copy_(0, self._rows(), (values * self.valid[..., None]).flatten(0, 1))
        return canvas.view(len(values), self.height, self.width, -1).permute(0, 3, 1, 2)
