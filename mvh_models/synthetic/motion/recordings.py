"""The user's own motion files."""

from functools import cache
from pathlib import Path

from mvh_models.body.clip import Clip
from mvh_models.body.retarget import read_bvh_clip
from mvh_models.data.pose_files import read_pose_file
from mvh_models.errors import UserError
from mvh_models.synthetic.motion.library import FPS, Library

LONGEST = 30 * FPS
"""Frames kept from the start of a recording."""
NOT_MOTIONS = ("shape.npz", "_stagei.npz")
"""AMASS keeps body shapes beside its clips."""


def _read(path: Path) -> Clip:
    clip = (read_bvh_clip(path) if path.suffix.lower() == ".bvh" else read_pose_file(path).clip()).resampled(FPS)
    return Clip(clip.poses[:LONGEST], clip.pelvis[:LONGEST], FPS)


@cache
def open_clips(folder: str) -> dict[str, Clip]:
    """The files under `folder`, each named by its path without the suffix."""
    files = sorted(path for path in Path(folder).rglob("[!.]*") if path.suffix.lower() in (".bvh", ".npz"))
    clips = {
        p.relative_to(folder).with_suffix("").as_posix(): _read(p) for p in files if not p.name.endswith(NOT_MOTIONS)
    }
    if not clips:
        raise UserError(f"motions={folder} holds no .bvh or AMASS .npz files.")
    return clips


@cache
def open_library(folder: str | None) -> Library:
    """Without a folder, the built-in actions."""
    return Library() if folder is None else Library(open_clips(folder))
