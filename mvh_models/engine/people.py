"""Procedural people as the captures that training, evaluation and inference use without `data.root`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import roma

from mvh_models.config import DataSettings, PeopleSettings
from mvh_models.data.capture import Capture
from mvh_models.data.layouts.mvhumannet_pp import MVHumanNetPP
from mvh_models.data.splits import Splits, without_depth
from mvh_models.engine.machine import usable_cores
from mvh_models.paths import people_folder
from mvh_models.synthetic.dataset import VERSION, make_outfits, outfit_folders
from mvh_models.synthetic.settings import SynthSettings

EXAMPLE = 20


def _cached(people: PeopleSettings) -> tuple[dict[str, list[Path]], SynthSettings]:
    root = people_folder() / f"v{VERSION}-{people.rig}-{people.size}px-{people.frames}f{'a' * people.a_pose}"
    settings = SynthSettings(**people.model_dump())
    return outfit_folders(root, settings), settings


def procedural_splits(data: DataSettings, wanted: Collection[str]) -> Splits:
    every, settings = _cached(data.people)
    folders = {split: found if split in wanted else [] for split, found in every.items()}
    make_outfits([folder for found in folders.values() for folder in found], settings, usable_cores())
    captures = {split: [MVHumanNetPP(folder) for folder in found] for split, found in folders.items()}
    splits = Splits(**captures)
    # Held-out depth still scores the result.
    return replace(splits, train=without_depth(splits.train)) if data.depth == "none" else splits


def example_person() -> tuple[Capture, tuple[str, str]]:
    """A test outfit that no model trains on, and two cameras 45 degrees apart in front of it."""
    folders, settings = _cached(PeopleSettings(held_out=EXAMPLE + 1, size=768))
    folder = folders["test"][EXAMPLE]
    make_outfits([folder], settings, cores=1)
    capture = MVHumanNetPP(folder)
    body = capture.body(capture.frames[0])
    assert body is not None
    facing = roma.rotvec_to_rotmat(body.global_orient[0])[:, 2]
    front, cameras = int((capture.poses[:, 2, :3] @ facing).argmin()), capture.cameras
    return capture, (cameras[front - 1], cameras[(front + 1) % len(cameras)])
