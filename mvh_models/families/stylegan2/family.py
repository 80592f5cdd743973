"""StyleGAN2 with adaptive augmentation (Karras et al., 2020), conditioned on the camera."""

import torch

from mvh_models.data.capture import Capture
from mvh_models.errors import UserError
from mvh_models.families.stylegan2.settings import StyleGANRequest, StyleGANSettings
from mvh_models.gan.augment import Pictures
from mvh_models.gan.cameras import Each, camera_labels
from mvh_models.gan.latents import Latents, looped, truncated
from mvh_models.gan.networks import Labels
from mvh_models.gan.portraitist import Portraitist
from mvh_models.gan.styled import StyledFamily
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.render.sheet import in_rows


class StyleGAN2(Portraitist, StyledFamily):
    settings: StyleGANSettings
    channels = 4

    def people(self, seed: int, labels: Labels) -> Pictures:
        return self.drawn(self.generator.mapping(self.latents(seed, len(labels)), labels))

    @torch.no_grad()
    def generate(self, z: Latents, azimuths: Each, elevations: Each, truncation: float = 1) -> Pictures:
        """In [0, 1], from degrees round from the front and above the person."""
        labels = camera_labels(azimuths, elevations).to(self.device)
        return self.drawn(truncated(self.generator.mapping, z, labels, truncation))

    @torch.no_grad()
    def predict(self, request: StyleGANRequest) -> Outputs:
        if not self.settings.net.cameras and request.model_fields_set & {"azimuth", "elevation", "turns"}:
            raise UserError("These weights were trained without cameras, and take no azimuth=, elevation= or turns=.")
        z = self.requested_latents(request)
        azimuths, elevations = (z.new_full([len(z)], angle) for angle in (request.azimuth, request.elevation))
        pictures = self.generate(z, azimuths, elevations, request.truncation).cpu()
        outputs: Outputs = {f"{index:03d}.png": picture for index, picture in enumerate(pictures)}
        video = {"interpolation.mp4": self._loop(z, request)} if request.video_frames else {}
        return outputs | {"preview.png": in_rows(list(pictures)), **video}

    def _loop(self, z: Latents, request: StyleGANRequest) -> Video:
        times = torch.arange(request.video_frames, device=z.device) / request.video_frames
        labels = camera_labels(request.azimuth + 360 * request.turns * times, torch.full_like(times, request.elevation))
        parts = self.in_parts(looped(self.generator.mapping, z, labels, request.truncation))
        return Video([to_pixels(frame) for part in progress(parts, "video", leave=False) for frame in self.drawn(part)])

    def example(self, capture: Capture) -> StyleGANRequest:
        return StyleGANRequest(video_frames=96, **{"turns": 1} if self.settings.net.cameras else {})
