"""Pictures of captures, each with a bare body in the same pose for the same camera, ready for any texture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import radians

import numpy as np
import roma
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor
from torch.nn.functional import grid_sample

from mvh_models.body.layout import load_layout
from mvh_models.body.model import load_body
from mvh_models.config import BodySettings
from mvh_models.data.bodies import on_body
from mvh_models.data.capture import Capture
from mvh_models.data.crop import crop
from mvh_models.data.memo import Memo, key_of
from mvh_models.data.splits import without_depth
from mvh_models.data.views import random_frame, spread
from mvh_models.data.white import on_white
from mvh_models.errors import DataError
from mvh_models.family import Case
from mvh_models.gan.portraits import CACHE_GB, Sitting, filled
from mvh_models.gan.settings import PictureSettings
from mvh_models.gan.textures import Textures
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision
from mvh_models.render.mesh import nearest_depth, rasterize
from mvh_models.render.textures import Stencil

TURN = 7.5
"""Degrees from one frame of a turntable to the next."""
HIDDEN = 0.03
"""Metres behind the nearest surface from which a point counts as hidden."""
VIEWS, POSES_KEPT = 8, 2000


@dataclass(frozen=True)
class NextFrame:
    stencil: Stencil
    places: Float[Tensor, "*batch h w 2"]
    """Where the surface at each pixel has gone, from -1 to 1."""
    seen: Bool[Tensor, "*batch h w"]
    """In both frames."""

    @full_precision
    def change(self, first: Float[Tensor, "n 3 h w"], second: Float[Tensor, "n 3 h w"]) -> Float[Tensor, "n"]:
        """The mean absolute change in the colour of a point on the body."""
        places, seen = self.places.flatten(0, -4).float(), self.seen.flatten(0, -3)
        errors = (first - grid_sample(second.float(), places, padding_mode="border", align_corners=False)).abs().mean(1)
        return (errors * seen).sum((1, 2)) / seen.sum((1, 2)).clamp_min(1)


@dataclass(frozen=True)
class Scene:
    picture: UInt8[Tensor, "*batch 3 h w"]
    """The person on white."""
    stencil: Stencil
    next: NextFrame | None


class SceneSitting(Sitting):
    without_fit = "Add SMPL(-X) fits."


class Scenes:
    def __init__(
        self, captures: Sequence[Capture], net: PictureSettings, body: str, settings: BodySettings, turning: bool
    ) -> None:
        """With `turning`, each scene has the next frame of a turntable."""
        self.captures, self.net, self.turning, self.memo = without_depth(captures), net, turning, Memo(CACHE_GB)
        self.body, self.layout = load_body(body, settings.models), load_layout(body, settings.models)
        self._posed = lru_cache(POSES_KEPT)(self._pose)

    def _pose(self, capture: Capture, frame: str) -> tuple[Sitting, Mesh]:
        sitting, fit = SceneSitting(capture, frame, self.net), capture.body(frame)
        assert fit is not None
        return sitting, Mesh(self.body(on_body(fit, self.body.name)).vertices[0], self.body.faces)

    def _scene(self, capture: Capture, frame: str, name: str) -> Scene:
        sitting, mesh = self._posed(capture, frame)
        view = sitting.read(name)
        camera = sitting.camera(view)
        stencil = Stencil.of(mesh, self.layout, camera)
        if not stencil.light.any():
            raise DataError(f"The body fit of {view.name} is outside the picture. Run `mvh check`.")
        following = self._next(mesh, camera, sitting.subject.centre, capture.up) if self.turning else None
        return Scene(on_white(crop(view, camera)), stencil, following)

    def _next(self, mesh: Mesh, camera: Camera, centre: Tensor, up: Tensor) -> NextFrame:
        turned = replace(mesh, vertices=(mesh.vertices - centre) @ roma.rotvec_to_rotmat(radians(TURN) * up) + centre)
        fragments = rasterize(mesh, camera)
        pixels, depth = camera.project(fragments.interpolate(turned.vertices))
        seen = (depth - values_at(nearest_depth(turned, camera), pixels)).abs() < HIDDEN
        places = 2 * pixels / pixels.new_tensor([camera.width, camera.height]) - 1
        return NextFrame(Stencil.of(turned, self.layout, camera), fragments.image(places), fragments.image(seen))

    def random(self, index: int, count: int, rng: np.random.Generator) -> tuple[str, Scene]:
        """Of one outfit and of random others."""

        def one(index: int) -> tuple[str, Scene]:
            capture = self.captures[index]
            frame, camera = random_frame(capture, rng), str(rng.choice(capture.cameras))
            name = f"{capture.name}/{frame}/{camera}"
            return name, self.memo.get(name, lambda: self._scene(capture, frame, camera))

        names, scenes = zip(*filled(one(index), count, len(self.captures), rng, one), strict=True)
        return "+".join(names), stack(scenes)

    def around(self, index: int) -> Scene:
        """Views all round an outfit's middle frame."""
        capture = self.captures[index]
        if not capture.frames:
            raise DataError(f"{capture.folder} has no pictures.")
        frame = capture.frames[len(capture.frames) // 2]
        return stack([self._scene(capture, frame, name) for name in spread(capture.cameras, VIEWS)])


@dataclass(frozen=True)
class DressingSample:
    scenes: Scene
    textures: UInt8[Tensor, "views 3 size size"]
    """Of other people."""
    first_is_new: bool
    """No earlier case begins with the same texture."""
    seed: int


def dressing_cases(scenes: Scenes, textures: Textures, limit: int) -> list[Case]:
    def load(place: int, index: int) -> DressingSample:
        views, seed = scenes.around(index), int(key_of(scenes.captures[index].name))
        rows = (place + 1 + np.arange(len(views.picture))) % len(textures.paths)
        return DressingSample(
            views, torch.stack([textures[row] for row in rows.tolist()]), place < len(textures.paths), seed
        )

    chosen = enumerate(spread(range(len(scenes.captures)), limit))
    return [Case(f"{scenes.captures[index].name}/views", {}, partial(load, place, index)) for place, index in chosen]
