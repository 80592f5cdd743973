"""Procedural people as skeletons alone: nobody is dressed and nothing is rendered."""

from functools import lru_cache, partial

import numpy as np
import torch

from mvh_models.action.clip import Clip, Skeletons, projected
from mvh_models.action.settings import VIEWS
from mvh_models.body.clip import turn_to_y_up
from mvh_models.geometry.camera import look_at
from mvh_models.synthetic.figure import Figure
from mvh_models.synthetic.identity import sample_identity
from mvh_models.synthetic.motion.actions import ACTIONS
from mvh_models.synthetic.motion.library import Library
from mvh_models.synthetic.paint import plain
from mvh_models.synthetic.person import Person
from mvh_models.synthetic.pieces import Piece, as_surface
from mvh_models.synthetic.rigs import UP
from mvh_models.synthetic.staging import stage

SPLITS = {"train": range(100_000, 110_000), "validation": range(500_000, 500_008), "test": range(700_000, 700_032)}
"""A performer's number decides their body, their manner and their cameras."""
SUPPORT_STEP = 32
"""Every so many vertices hold the body off the floor."""
TO_Y_UP = turn_to_y_up(UP.numpy()).as_matrix().astype(np.float32)


@lru_cache(maxsize=1024)
def _person(number: int) -> Person:
    identity = sample_identity(np.random.default_rng([0, number]))
    figure = Figure.of(identity)
    points, weights = figure.points[::SUPPORT_STEP], figure.weights[::SUPPORT_STEP]
    faces = np.zeros((0, 3), int)
    skin = Piece(points=points, weights=weights, surface=as_surface(points), faces=faces, paint=plain((0, 0, 0)))
    return Person(identity, figure, [], [skin], {})


@lru_cache(maxsize=16_384)
def _performance(number: int, action: str) -> tuple[Skeletons, np.ndarray]:
    """The keypoints, and a ring of cameras whose first the performer roughly faces."""
    rng = np.random.default_rng([1, number, list(ACTIONS).index(action)])
    take = stage(_person(number), Library().perform(action, rng), rng, heading=rng.uniform(-1, 1) * np.pi / VIEWS)
    radius, height = rng.uniform(2, 4.5), rng.uniform(1, 2.1)
    places = [[radius * np.cos(a), radius * np.sin(a), -height] for a in np.arange(VIEWS) * 2 * np.pi / VIEWS]
    poses = [look_at(place, UP, UP).numpy() for place in torch.tensor(places, dtype=torch.float32, device="cpu")]
    return take.keypoints.astype(np.float32), np.stack(poses)


def _seen(number: int, action: str, dimensions: int, view: int) -> Skeletons:
    keypoints, poses = _performance(number, action)
    return projected(keypoints, poses[view]) if dimensions == 2 else keypoints @ TO_Y_UP.T


def performed_clips(numbers: range, dimensions: int) -> list[Clip]:
    """By action, so that evenly spaced clips cover them all."""
    views = VIEWS if dimensions == 2 else 1
    return [
        Clip(f"performer-{number}/{action}", action, partial(_seen, number, action, dimensions), views)
        for action in ACTIONS
        for number in numbers
    ]
