"""Scoring novel views, on the whole frame and on the person's box."""

from typing import Any

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from mvh_models.io.images import to_bytes
from mvh_models.metrics.frechet import SOURCE as DINO
from mvh_models.metrics.frechet import Dino
from mvh_models.metrics.image import psnr, ssim
from mvh_models.metrics.lpips import BACKBONE, LPIPS, load_lpips

SMALLEST_BOX = 32


def person_box(mask: Bool[Tensor, "h w"]) -> tuple[slice, slice]:
    """The tight box of a mask, widened to the least that LPIPS can take."""

    def span(present: Tensor) -> slice:
        where = present.nonzero()
        start, stop = int(where[0]), int(where[-1]) + 1
        length = max(stop - start, SMALLEST_BOX)
        start = max(min((start + stop - length) // 2, len(present) - length), 0)
        return slice(start, start + length)

    return span(mask.any(1)), span(mask.any(0))


class ImageScorer:
    def __init__(self, lpips: bool, device: torch.device | str = "cpu", frechet: bool = False) -> None:
        self.lpips: LPIPS | None = None
        self.lpips_missing = None if lpips else "eval.lpips=false"
        if lpips:
            try:
                self.lpips = load_lpips().to(device)
            except OSError as error:
                self.lpips_missing = str(error)
        self.dino: Dino | None = None
        self.frechet_protocol = {"frechet": "missing: eval.frechet=false"}
        if frechet:
            try:
                self.dino = Dino().to(device)
                self.frechet_protocol = {"frechet": f"on the class tokens of {DINO.location}, at 224 px"}
            except OSError as error:
                self.frechet_protocol = {"frechet": f"missing: {error}"}

    @property
    def protocol(self) -> dict[str, Any]:
        return {
            "pictures": "RGB in [0, 1], rounded to 8 bits, at the capture's stored size; the truth is masked to black",
            "frame": "the whole picture",
            "box": f"the tight box of the target's mask, at least {SMALLEST_BOX} px a side",
            "psnr": "per picture, data range 1, then averaged",
            "ssim": "11 px Gaussian window, sigma 1.5, data range 1, no padding, per channel",
            "lpips": f"missing: {self.lpips_missing}" if self.lpips_missing else f"version 0.1, VGG-16 ({BACKBONE})",
        }

    def compared(
        self, made: Float[Tensor, "n 3 h w"], real: UInt8[Tensor, "m 3 h w"], prefix: str = ""
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """An `Evaluation`'s features, if they were asked for. A baseline's pictures recur, as the real ones do."""
        if self.dino is None:
            return {}
        describe = self.dino.remembered if prefix.endswith("/") else self.dino
        return {prefix: (describe(to_bytes(made)), self.dino.remembered(real))}

    def __call__(
        self, pictures: dict[str, Float[Tensor, "3 h w"]], truth: Float[Tensor, "3 h w"], mask: Bool[Tensor, "h w"]
    ) -> dict[str, float | None]:
        """Every score of each picture, named with the picture's key in front."""
        stacked = (torch.stack(list(pictures.values())).clamp(0, 1) * 255).round() / 255
        scores: dict[str, float | None] = {}
        for region, window in (("frame", ()), ("box", person_box(mask))):
            ours, true = stacked[..., *window], (truth * mask)[..., *window]
            columns = {
                "psnr": psnr(ours, true.expand_as(ours)).tolist(),
                "ssim": ssim(ours, true.expand_as(ours)).tolist(),
                "lpips": [None] * len(ours) if self.lpips is None else self.lpips(ours, true).tolist(),
            }
            for metric, values in columns.items():
                scores |= {f"{key}{metric}_{region}": value for key, value in zip(pictures, values, strict=True)}
        return scores
