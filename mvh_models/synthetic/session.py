"""One outfit's visit to the studio: who it is, what they perform, and which moments are photographed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mvh_models.geometry.camera import Camera
from mvh_models.synthetic.backdrop import Backdrop
from mvh_models.synthetic.identity import sample_identity
from mvh_models.synthetic.lighting import Lights
from mvh_models.synthetic.looks.wardrobe import open_wardrobe
from mvh_models.synthetic.motion.recordings import open_library
from mvh_models.synthetic.person import Person, sample_person
from mvh_models.synthetic.rigs import make_rig
from mvh_models.synthetic.scene import Scene, make_scene, sample_expression
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.shapes import read_shapes
from mvh_models.synthetic.staging import Take, stage

FRAME_STEP = 25
USUAL_CLIPS = 7
"""The paper's number of sequences per outfit."""
A_POSE = "a_pose_turn"


@dataclass(frozen=True)
class Moment:
    stem: str
    take: int
    frame: int
    expression: Float[np.ndarray, "expressions"]


@dataclass(frozen=True)
class Session:
    person_id: str
    person: Person
    cameras: dict[str, Camera]
    takes: list[Take]
    moments: list[Moment]
    lights: Lights
    room: Backdrop

    def scenes(self) -> Iterator[tuple[Moment, Scene]]:
        for moment in self.moments:
            transforms = self.takes[moment.take].transforms[moment.frame]
            yield moment, make_scene(self.person, transforms, moment.expression, self.lights, self.room)


def plan_session(number: int, settings: SynthSettings) -> Session:
    """The seed and the number decide everything. An even number and the next are one person's two outfits."""
    dressing, placing, acting, setting = (np.random.default_rng([settings.seed, part, number]) for part in range(1, 5))
    identity = sample_identity(np.random.default_rng([settings.seed, 0, number // 2]))
    if settings.shapes:
        shapes = read_shapes(Path(settings.shapes))
        betas = shapes[number // 2 % len(shapes)][: len(identity.shape)]
        identity = replace(identity, shape=np.pad(betas, (0, len(identity.shape) - len(betas))))
    person = sample_person(identity, dressing, open_wardrobe(settings.wardrobe) if settings.wardrobe else None)
    cameras = {
        f"cam_{index:02d}": camera for index, camera in enumerate(make_rig(settings.rig, placing, settings.size))
    }

    motions, takes = open_library(settings.motions), []
    chosen: list[tuple[str, int, int]] = []
    names = motions.choose(acting, max(min(settings.frames, USUAL_CLIPS), settings.clips))
    for index, name in enumerate(names):
        performance = motions.perform(name, acting, person.girth)
        takes.append(stage(person, performance, acting))
        share = len(range(index, settings.frames, len(names)))
        chosen += [
            (f"{FRAME_STEP * (len(chosen) + i):04d}", index, f)
            for i, f in enumerate(motions.moments(performance, acting, share), 1)
        ]
    if settings.a_pose:
        takes.append(stage(person, open_library(None).perform(A_POSE, acting, person.girth), acting, heading=0))
        chosen.append((f"A-{FRAME_STEP * (settings.frames + 1):04d}", len(names), 0))
    moments = [Moment(*choice, sample_expression(acting)) for choice in chosen]

    cluttered = setting.random() < {"studio": 0, "mixed": 1 / 3, "cluttered": 1}[settings.background]
    lights = Lights.sample(setting)
    return Session(f"p{number // 2:06d}", person, cameras, takes, moments, lights, Backdrop.sample(setting, cluttered))
