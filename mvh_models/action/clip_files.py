"""Clips as files of their own, as NW-UCLA has them."""

from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

from mvh_models.action.clip import Clip, Skeletons
from mvh_models.action.settings import GraphNet
from mvh_models.data.capture import list_names
from mvh_models.data.views import spread
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_arrays, reading

SUFFIXES, DEEPEST = (".json", ".npz"), 3


def read_clip(path: Path, net: GraphNet) -> tuple[Skeletons, str]:
    """The file's `skeletons`, and its `label` if it has one."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path} is not a clip. Give a .json or .npz file with `skeletons`.")
    stored, wanted = read_arrays(path, ["skeletons", "label"]), (len(net.tree.parents), net.dimensions)
    if "skeletons" not in stored:
        raise UserError(f"{path} has no `skeletons`. For OpenPose's files, give their folder as input=.")
    with reading(path):
        points = np.array(stored["skeletons"], np.float32)
    if points.shape[1:] != wanted or not len(points):
        raise UserError(
            f"The skeletons of {path} have the shape {points.shape}, and the model takes (frames, {wanted[0]}, "
            f"{wanted[1]}). Training chooses that with model.net.layout and model.net.dimensions."
        )
    return points, str(stored.get("label", "")).strip()


def _files(folder: Path, depth: int = DEEPEST) -> list[Path]:
    paths = [folder / name for name in list_names(folder)]
    below = [found for path in paths if depth and path.is_dir() for found in _files(path, depth - 1)]
    return [path for path in paths if path.suffix.lower() in SUFFIXES] + below


def _only_view(points: Skeletons, view: int) -> Skeletons:
    return points


def filed_clips(folder: Path, net: GraphNet, test_names: str, test: bool, most: int | None = None) -> list[Clip]:
    if not (paths := _files(folder)):
        raise UserError(f"model.clips={folder} is not a folder with .json or .npz files. Unpack the clips there.")
    held_out = {p for p in paths if "test" in p.relative_to(folder).parent.parts or fnmatch(p.stem, test_names)}
    if len(held_out) in (0, len(paths)):
        raise UserError(
            f"model.test_clips={test_names} holds out {'all' if held_out else 'none'} of the clips in {folder}. "
            "Give a pattern for the names of some, or move them into a folder called test."
        )
    clips, paths = [], [path for path in paths if (path in held_out) == test]
    for path in spread(paths, most or len(paths)):
        points, label = read_clip(path, net)
        if not label:
            raise UserError(f"{path} has no `label`. Give it the action's name or number.")
        clips.append(Clip(path.relative_to(folder).with_suffix("").as_posix(), label, partial(_only_view, points)))
    return clips
