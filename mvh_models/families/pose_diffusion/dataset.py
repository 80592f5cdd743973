"""Pictures of people beside the maps of their fitted bodies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from mvh_models.data.bodies import FittedBodies
from mvh_models.data.capture import Capture
from mvh_models.data.crop import Crops, crop
from mvh_models.data.memo import Memo, key_of
from mvh_models.data.splits import without_depth
from mvh_models.data.view import View
from mvh_models.data.views import random_frame
from mvh_models.data.white import on_white
from mvh_models.diffusion.backbone import Backbone
from mvh_models.diffusion.pictures import latent_noise
from mvh_models.diffusion.prompts import caption_notes, training_prompt
from mvh_models.errors import DataError
from mvh_models.families.pose_diffusion.framing import frame_body
from mvh_models.families.pose_diffusion.settings import NetSettings, PoseSettings
from mvh_models.render.body_maps import BodyMaps


@dataclass(frozen=True)
class Pair:
    picture: UInt8[Tensor, "3 h w"]
    maps: UInt8[Tensor, "channels h w"]


@dataclass(frozen=True)
class TrainingSample:
    pictures: UInt8[Tensor, "*batch 3 h w"]
    keys: Int[Tensor, "*batch"]
    maps: UInt8[Tensor, "*batch channels h w"]
    tokens: Int[Tensor, "*batch tokens"]
    noise: Float[Tensor, "*batch 4 _h _w"]
    times: Int[Tensor, "*batch"]


def aligned(capture: Capture, frame: str, view: View, bodies: FittedBodies, net: NetSettings) -> tuple[Crops, BodyMaps]:
    """The person and their body through one camera."""
    posed = bodies.posed(capture, frame)
    camera = frame_body(posed, view.camera.position, capture.up, net.width, net.height)
    crops = crop(view, camera)
    x, y = camera.project(posed.joints[0, :22])[0].long().T
    if crops.mask[y.clamp(0, net.height - 1), x.clamp(0, net.width - 1)].mean() < 0.3:
        raise DataError(f"The body fit of {view.name} misses the person in its mask. Run `mvh check` on it.")
    return crops, BodyMaps(bodies.body, posed, camera)


class PosedPictures:
    def __init__(
        self, captures: Sequence[Capture], settings: PoseSettings, bodies: FittedBodies, backbone: Backbone
    ) -> None:
        self.captures, self.settings, self.bodies, self.backbone = without_depth(captures), settings, bodies, backbone
        self.notes: Sequence[str] = [*bodies.notes, *caption_notes(captures, backbone)]
        self.memo = Memo(settings.cache_gb)

    def __len__(self) -> int:
        return len(self.captures)

    def _pair(self, capture: Capture, frame: str, camera: str) -> Pair:
        net = self.settings.net
        crops, maps = aligned(capture, frame, capture.closeup(frame, camera, self.settings.crop_size), self.bodies, net)
        return Pair(on_white(crops), maps(net.maps))

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings = self.captures[index], self.settings
        frame = random_frame(capture, rng)
        cameras = np.random.default_rng(int(key_of(capture.name, frame))).permutation(capture.cameras)[: settings.views]
        camera = str(rng.choice(cameras))
        name = f"{capture.name}/{frame}/{camera}"
        pair = self.memo.get(name, partial(self._pair, capture, frame, camera))
        tokens = self.backbone.tokens(training_prompt(capture, settings, rng))
        noise, time = latent_noise(rng, pair.picture, settings.net.stride), self.backbone.draw_time(rng)
        return name, TrainingSample(pair.picture, key_of(name), pair.maps, tokens, noise, time)
