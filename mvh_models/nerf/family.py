"""What IBRNet and GP-NeRF do alike: training on rays, scoring, and rendering a turntable."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.optim import AdamW, Optimizer

from mvh_models.config import EvalSettings
from mvh_models.data.around import HeldOutSample, held_out
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import locate
from mvh_models.data.cube import crop_sources
from mvh_models.data.requests import check_source_angles, example_settings, requested_views
from mvh_models.data.views import ViewChoice, held_out_views
from mvh_models.data.visual_hull import visual_hull
from mvh_models.errors import UserError
from mvh_models.family import Case, Evaluation, Family, Losses, Stage
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.geometry.camera import Camera
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.metrics.scorer import ImageScorer, person_box
from mvh_models.nerf.dataset import Bodies, RaysAround, TrainingSample
from mvh_models.nerf.encoder import Encoder
from mvh_models.nerf.losses import ray_errors
from mvh_models.nerf.rays import bounds, probe
from mvh_models.nerf.scene import AGREED, Anchors, Scene, build_scene
from mvh_models.nerf.settings import MEMORY_MB, MOST_VIEWS, NerfRequest, NerfSettings
from mvh_models.nerf.volume import Field, Rendering, render_field
from mvh_models.nn.optimizers import Muon, warm_then_decay
from mvh_models.render.sheet import side_by_side
from mvh_models.render.turntable import BACKDROP, turntable, turntable_files

FPS = 12
EXAMPLE_FRAMES = 8


@dataclass(frozen=True)
class HeldOutScene:
    scene: Scene
    views: HeldOutSample


class Nerf(Family):
    settings: NerfSettings
    request_type: type[NerfRequest]

    def __init__(self, settings: NerfSettings, passes: int, samples: int) -> None:
        """The encoder gives features for each of `passes`, which together place `samples` on a ray."""
        super().__init__(settings)
        self.samples = samples
        self.encoder = Encoder(settings.net.widths, settings.net.depths, passes * settings.net.features)

    @abstractmethod
    def forward(self, scene: Scene) -> Field: ...

    def bodies(self, captures: Sequence[Capture]) -> Bodies:
        return Bodies()

    def requested_body(self, request: NerfRequest, frame: str) -> Anchors | None:
        return None

    # Training

    def training_set(self, captures: Sequence[Capture]) -> RaysAround:
        return RaysAround(captures, self.settings, self.bodies(captures), self.samples)

    def stages(self, steps: int) -> list[Stage]:
        return [Stage.single("rays", steps, self._optimizers, self.loss, self._rate)]

    def _optimizers(self) -> dict[str, Optimizer]:
        settings = self.settings
        if settings.optimizer == "muon":
            return {"main": Muon(self.parameters(), settings.rate, settings.weight_decay, settings.epsilon)}
        heads = [parameter for name, parameter in self.named_parameters() if not name.startswith("encoder.")]
        encoder = {"params": list(self.encoder.parameters()), "lr": settings.rate * settings.encoder_factor}
        groups: list[dict[str, Any]] = [{"params": heads}, encoder]
        options: dict[str, Any] = {"eps": settings.epsilon, "weight_decay": settings.weight_decay, "fused": True}
        return {"main": AdamW(groups, settings.rate, **options)}

    def _rate(self, progress: float) -> float:
        halvings = self.settings.halvings
        return 0.5 ** int(progress * (halvings + 1)) if halvings else warm_then_decay(progress)

    def loss(self, batch: TrainingSample, step: int) -> Losses:
        """One person at a time, as each has their own cells."""
        rows = []
        for index in range(len(batch.colours)):
            sample = map_tensors(batch, itemgetter(index))
            spans = probe(sample.rays, sample.scene.occupied, bounds(sample.scene.occupied))
            passes = self(sample.scene).trace(spans, sample.jitter)
            rows.append(torch.stack([ray_errors(traced, spans.hit, sample) for traced in passes]))
        errors = torch.stack(rows)
        colour, outline, solid = errors.sum(1).mean(0)
        terms = {"colour": colour, "outline": self.settings.outline * outline, "solid": self.settings.solid * solid}
        return Losses(terms, {"psnr": -10 * errors[:, -1, 0].detach().clamp_min(1e-10).log10().mean()})

    # Evaluation

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        load = partial(_held_out, self.settings, self.bodies(captures))
        choices = held_out_views(captures, protocol, limit)
        return [Case(choice.name, choice.details(), partial(load, choice)) for choice in choices]

    def evaluate(self, sample: HeldOutScene, scorer: ImageScorer) -> Evaluation:
        true = sample.views
        picture = self.render(self(sample.scene), true.camera).image.clamp(0, 1)
        pictures = {"": picture, "visual_hull/": visual_hull(true.detail, true.camera)}
        views = [view[..., *person_box(true.mask)] for view in (*pictures.values(), true.image * true.mask)]
        preview = side_by_side([*true.sources.pictures, *views], 256)
        return Evaluation(scorer(pictures, true.image, true.mask), picture, preview)

    # Inference

    @torch.no_grad()
    def reconstruct(self, views: Sequence[View], up: Float[Tensor, "3"], body: Anchors | None = None) -> Field:
        """From two or more views of one moment."""
        settings = self.settings
        if not 2 <= len(views) <= MOST_VIEWS:
            raise UserError(
                f"{settings.name} takes 2 to {MOST_VIEWS} views, not {len(views)}. Name them with views=A,B,C,D."
            )
        # More views than in training must stand closer together, and that does no harm.
        check_source_angles(views, (settings.angles[0] * (len(views) <= settings.views), settings.angles[1]))
        sources = crop_sources(views, locate(views), up, settings.net.size)
        name = ", ".join(view.name for view in views)
        return self(to_device(build_scene(name, sources, body, settings), self.device))

    def render(self, field: Field, camera: Camera, memory_mb: float = MEMORY_MB) -> Rendering:
        return render_field(field, to_device(camera, self.device), memory_mb)

    @torch.no_grad()
    def predict(self, request: NerfRequest) -> Outputs:
        views, up = requested_views(request)
        _, frame, _ = views[0].name.rsplit("/", 2)
        field = self.reconstruct(views, up, self.requested_body(request, frame))
        sources = field.scene.sources
        centres = sources.cube.centre + sources.cube.side * field.scene.centres(AGREED) @ sources.cube.axes.T
        cameras = stack([view.camera.resized(1, 1) for view in views])
        path = turntable(centres.cpu(), cameras, up, request.video_frames, request.size, full_turn=True)
        drawn = (self.render(field, camera, request.memory_mb) for camera in progress(path, "turntable", leave=False))
        frames = ((each.image + BACKDROP * (1 - each.alpha)).clamp(0, 1) for each in drawn)
        return turntable_files(frames, sources.pictures[:4], fps=FPS)

    def example(self, capture: Capture) -> NerfRequest:
        choice = held_out_views([capture], EvalSettings(views=min(self.settings.views, 4), angle=90), 1)[0]
        return self.request_type(**example_settings(choice), size=self.settings.net.size, video_frames=EXAMPLE_FRAMES)


def _held_out(settings: NerfSettings, bodies: Bodies, choice: ViewChoice) -> HeldOutScene:
    views = held_out(choice, settings.net.size)
    return HeldOutScene(
        build_scene(choice.name, views.sources, bodies.of(choice.capture, choice.frame), settings), views
    )
