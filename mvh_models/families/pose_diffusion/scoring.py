"""Held-out poses and captions, and shorter and looser ways to ask for the same outfit."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from mvh_models.data.bodies import FittedBodies
from mvh_models.data.memo import key_of
from mvh_models.data.views import ViewChoice
from mvh_models.data.white import WHITE, on_white, overlap, silhouette
from mvh_models.diffusion.pictures import FEWEST_PIXELS, USUAL_LIGHT, colour_scores
from mvh_models.errors import DataError
from mvh_models.families.pose_diffusion.dataset import aligned
from mvh_models.families.pose_diffusion.settings import NetSettings

SHORT = "a {sex} in a {upper} and {lower}"
FREE_FORM = (
    "my friend today: {lower}, plus a nice {upper}",
    "Studio shot of one {sex} who has put on a {upper} with {lower}!",
    "{upper}; {lower}; casual look, high quality",
    "draw me a {sex} whose outfit is {lower} under a {upper}",
)
"""No training prompt has these forms."""
PROTOCOL = {
    "iou": f"of the pixels with a channel below {WHITE}, against those of the real picture joined with its mask",
    "colours": f"the nearest of 14 named colours to the median pixel, divided by {USUAL_LIGHT}, of the chest and of "
    f"the upper thighs, where {FEWEST_PIXELS} pixels of them show and the data names the garment's colour",
    "columns": "the model gets the caption, short and free_form get other prompts, and truth is the real picture",
}


@dataclass(frozen=True)
class HeldOutSample:
    picture: Float[Tensor, "3 h w"]
    mask: Bool[Tensor, "h w"]
    maps: UInt8[Tensor, "channels h w"]
    regions: Bool[Tensor, "2 h w"]
    prompts: dict[str, str]
    """By the prefix of their scores."""
    facts: dict[str, str]
    seed: int

    def scores(self, prefix: str, picture: Float[Tensor, "3 h w"]) -> dict[str, float | None]:
        scores = {"iou": overlap(silhouette(picture), self.mask)} | colour_scores(picture, self.regions, self.facts)
        return {prefix + name: value for name, value in scores.items()}


def held_out_sample(choice: ViewChoice, bodies: FittedBodies, net: NetSettings) -> HeldOutSample:
    if choice.problem:
        raise DataError(choice.problem)
    capture, seed = choice.capture, int(key_of(choice.name))
    crops, maps = aligned(capture, choice.frame, capture.view(choice.frame, choice.target), bodies, net)
    prompts, facts = {"": capture.caption or ""}, dict(capture.attributes)
    if {"sex", "top_colour", "bottom_colour"} <= facts.keys():
        upper = "outer" if "outer" in facts else "top"
        words = {
            role: f"{facts[f'{slot}_colour']} {facts[slot]}" for role, slot in (("upper", upper), ("lower", "bottom"))
        }
        forms = {"short/": SHORT, "free_form/": FREE_FORM[seed % len(FREE_FORM)]}
        prompts |= {prefix: form.format(sex=facts["sex"], **words) for prefix, form in forms.items()}
    picture = on_white(crops).to(torch.float32) / 255
    return HeldOutSample(
        picture, silhouette(picture) | (crops.mask > 0.5), maps(net.maps), maps.garment_regions(), prompts, facts, seed
    )
