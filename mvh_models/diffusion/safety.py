"""A base's own safety checker. It runs on the CPU, so that it takes no room on a small GPU."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.diffusion.backbone import part_folder
from mvh_models.diffusion.pretrained import load_frozen, loading
from mvh_models.diffusion.settings import BackboneSettings
from mvh_models.diffusion.sources import has_safety_checker
from mvh_models.errors import UserError
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs


class SafetyCheck:
    def __init__(self, net: BackboneSettings) -> None:
        self.checker: Any = None
        self.extractor: Any = None
        if net.base and has_safety_checker(net.base, net.revision):
            from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker
            from transformers import CLIPImageProcessor

            self.checker = load_frozen(StableDiffusionSafetyChecker, part_folder(net, "safety_checker"))
            with loading(Path(net.base)):
                self.extractor = CLIPImageProcessor.from_pretrained(part_folder(net, "feature_extractor"))

    def passes(self, picture: Float[Tensor, "3 h w"]) -> bool:
        if self.checker is None:
            return True
        pixels = to_pixels(picture)
        _, (flagged,) = self.checker(self.extractor(pixels, return_tensors="pt").pixel_values, np.array([pixels]))
        return not flagged

    def screened(self, pictures: dict[str, Tensor]) -> Outputs:
        """Those that pass. The others are named and not saved."""
        passed: Outputs = {name: picture for name, picture in pictures.items() if self.passes(picture)}
        if stopped := ", ".join(name for name in pictures if name not in passed):
            message = f"The base's safety checker filtered {stopped}. Try another prompt or seed."
            if not passed:
                raise UserError(message)
            print(message, file=sys.stderr)
        return passed
