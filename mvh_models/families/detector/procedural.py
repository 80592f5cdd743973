"""Procedural people in MPHB's six classes of pose, each picture drawn when it is asked for."""

from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from mvh_models.families.detector.pictures import POSES, Entry, Labelled, Pose, Split, as_boxes, box_of
from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.synthetic.backdrop import Backdrop
from mvh_models.synthetic.identity import sample_identity
from mvh_models.synthetic.lighting import Lights
from mvh_models.synthetic.motion import actions
from mvh_models.synthetic.motion.actions import both
from mvh_models.synthetic.motion.keys import Key, Leg, joint_rotations
from mvh_models.synthetic.motion.library import STYLE, Performance
from mvh_models.synthetic.person import Person, sample_person
from mvh_models.synthetic.rigs import UP
from mvh_models.synthetic.scene import Scene, make_scene, sample_expression
from mvh_models.synthetic.staging import stage

Mask = Bool[np.ndarray, "h w"]
SEEDS: dict[Split, int] = {"train": 11, "validation": 12, "test": 13}
KEYS: dict[Pose, tuple[Key, ...]] = {
    "bent": (actions.STOOP, actions.BOWED, actions.SQUAT, actions.CROUCH, actions.LUNGE, actions.SIDE_BEND),
    "kneeling": (actions.ONE_KNEE, actions.KNEELING, both(actions.AHEAD, Leg(5, 95, toe=62), lean=80, nod=-25)),
    "lying": (
        actions.LYING,
        replace(actions.LYING, lead_leg=Leg(142, 96, 4, toe=35)),
        both(actions.OVERHEAD, Leg(-90, 8, 5, toe=60), lean=90, nod=-20),
        both(actions.GUARD, Leg(40, 60), bend=15, roll=90),
    ),
    "sitting": (actions.SEATED, actions.ON_FLOOR, replace(actions.ON_FLOOR, lead_leg=Leg(146, 95, 8))),
    "upright": (actions.STAND, actions.FOLDED, actions.PHONE, actions.POINTING, actions.READING, *actions.WAVING),
}
WHOLE = tuple(KEYS)
SPANS = (0.25, 0.8)
"""Of a person's longer side, as a share of the picture's."""
SHOWN = (0.35, 0.65)
"""The share of an occluded person that shows."""
COMPANY = 0.25
"""The share of pictures with a second person."""


@lru_cache(maxsize=256)
def _person(split: Split, number: int) -> Person:
    rng = np.random.default_rng([SEEDS[split], 0, number])
    return sample_person(sample_identity(rng), rng)


def _posed(person: Person, pose: Pose, lights: Lights, room: Backdrop, rng: np.random.Generator) -> Scene:
    keys = KEYS[WHOLE[rng.integers(len(WHOLE))] if pose == "occlusion" else pose]
    key = keys[rng.integers(len(keys))]
    angles = joint_rotations(key) + rng.normal(0, 2, (len(STYLE), 3)) * STYLE
    still = Performance(pose, angles[None], np.array([[key.lead_arm.grip, key.other_arm.grip]]), np.zeros(1))
    take = stage(person, still.mirrored() if rng.random() < 0.5 else still, rng)
    return make_scene(person, take.transforms[0], sample_expression(rng), lights, room)


def _camera(scene: Scene, size: int, rng: np.random.Generator) -> Camera:
    """From anywhere in the room, with all of the person somewhere in its picture."""
    vertices, azimuth, distance = scene.mesh.vertices, rng.uniform(0, 2 * np.pi), rng.uniform(2.5, 5)
    position = vertices.new_tensor([distance * np.cos(azimuth), distance * np.sin(azimuth), -rng.uniform(0.5, 2.6)])
    pose = look_at(position, (vertices.amin(0) + vertices.amax(0)) / 2, UP)
    slopes = Camera(intrinsics(1, 0, 0), pose, size, size).project(vertices)[0].numpy()
    low, extent = slopes.min(0), np.ptp(slopes, axis=0)
    focal = size * np.exp(rng.uniform(*np.log(SPANS))) / extent.max()
    centre = rng.uniform(0, size - focal * extent) - focal * low
    return Camera(intrinsics(focal, *centre), pose, size, size)


def _occlude(pixels: UInt8[np.ndarray, "h w 3"], person: Mask, rng: np.random.Generator) -> Mask:
    """Draws a board over one end of the person, and returns where it is."""
    left, top, right, bottom = box_of(person)
    angle = rng.normal(np.pi / 2 if bottom - top > right - left else rng.choice([0, np.pi]), 0.4)
    rows, columns = np.indices(person.shape)
    along, across = (columns * np.cos(turn) + rows * np.sin(turn) for turn in (angle, angle + np.pi / 2))
    margin = rng.uniform(0.02, 0.15, 3) * len(person)
    board = (along > np.quantile(along[person], rng.uniform(*SHOWN))) & (along < along[person].max() + margin[0])
    board &= (across > across[person].min() - margin[1]) & (across < across[person].max() + margin[2])
    colours = rng.uniform(40, 215) + rng.normal(0, 30, 3) + rng.normal(0, 14, (*rng.integers(2, 12, 2), 1))
    pixels[board] = cv2.resize(colours.clip(0, 255), person.shape)[board]
    return board


@lru_cache(maxsize=256)
def _picture(split: Split, index: int, size: int) -> Labelled:
    number, pose = index // len(POSES), POSES[index % len(POSES)]
    rng = np.random.default_rng([SEEDS[split], 1, index])
    lights, room = Lights.sample(rng), Backdrop.sample(rng, cluttered=rng.random() < 0.8)

    def shot(number: int) -> tuple[UInt8[np.ndarray, "h w 3"], Mask]:
        scene = _posed(_person(split, number), pose, lights, room, rng)
        seen = scene.shoot(_camera(scene, size, rng))
        return seen.image, seen.depth > 0

    pixels, first = shot(number)
    masks = [first]
    if pose == "occlusion":
        masks = [first & ~_occlude(pixels, first, rng)]
    elif rng.random() < COMPANY:
        others, second = shot(number - 1 if number else 1)
        if (first & second).sum() < 0.3 * second.sum():
            masks.append(second & ~first)
            pixels[masks[1]] = others[masks[1]]
    return Labelled(pixels, as_boxes([box_of(mask) for mask in masks if mask.any()]), pose=pose)


def procedural_entries(split: Split, count: int, size: int) -> list[Entry]:
    """The classes take turns, and a shorter list is the start of a longer one. No person is in two splits."""
    return [
        Entry(f"{split}/{index // len(POSES):05d}-{POSES[index % len(POSES)]}", partial(_picture, split, index, size))
        for index in range(count)
    ]
