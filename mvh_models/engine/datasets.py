"""From data settings to training, validation and test captures."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mvh_models.config import DataSettings
from mvh_models.data.capture import Capture
from mvh_models.data.discovery import open_source
from mvh_models.data.layouts.mvhumannet import MVHumanNet
from mvh_models.data.layouts.mvhumannet_pp import MVHumanNetPP
from mvh_models.data.splits import Splits, split_captures, with_frames
from mvh_models.engine.people import procedural_splits
from mvh_models.errors import UserError
from mvh_models.family import Family, Part
from mvh_models.io.atomic import write_json

SPLITS = ("train", "validation", "test")
RELEASED: dict[Part, tuple[tuple[type[Capture], ...], str, str]] = {
    "depth": ((MVHumanNetPP,), "depth_folder", "Unpack absdepth beside main_data"),
    "normals": ((MVHumanNetPP,), "normals_folder", "Unpack normal beside main_data"),
    "captions": ((MVHumanNet, MVHumanNetPP), "caption", "Copy MVHumanNet's textual_description beside the outfits"),
}
"""For each part: the layouts it was released for, the attribute of a capture that has it, and how to get it."""


def _recorded(captures: list[Capture], record: Path, root: Path) -> Splits:
    by_folder = {capture.folder.relative_to(root).as_posix(): capture for capture in captures}

    def find(entry: dict[str, Any]) -> Capture:
        if entry["folder"] not in by_folder:
            raise UserError(f"{root / entry['folder']} is gone, but the run's {record} lists it. Restore it.")
        capture = by_folder[entry["folder"]]
        return with_frames(capture, entry["frames"]) if "frames" in entry else capture

    return Splits(**{split: list(map(find, entries)) for split, entries in json.loads(record.read_bytes()).items()})


def open_splits(
    data: DataSettings, record: Path | None = None, wanted: Collection[str] = SPLITS, per_subject: bool = False
) -> Splits:
    """A run's `record` keeps its splits as they were, whatever is added to the dataset later."""
    if per_subject and not (data.root and record is not None and record.is_file()):
        return subject_splits(data)
    if data.root is None:
        splits = procedural_splits(data, wanted)
    else:
        captures = open_source(data)
        if record is not None and record.is_file():
            return _recorded(captures, record, Path(data.root))
        splits = split_captures(captures)
    return splits.limited(data.outfits) if "train" in wanted else splits


def subject_splits(data: DataSettings) -> Splits:
    """The first outfit, in every split."""
    first = open_source(data)[:1] if data.root else procedural_splits(data, ["train"]).train[:1]
    return Splits(first, first, first)


def record_splits(record: Path, splits: Splits, data: DataSettings) -> None:
    if (root := data.root) is None:
        return
    by_frames = splits.train[0].folder == splits.test[0].folder

    def entry(capture: Capture) -> dict[str, Any]:
        return {"folder": capture.folder.relative_to(root).as_posix()} | (
            {"frames": capture.frames} if by_frames else {}
        )

    write_json(record, {split: list(map(entry, getattr(splits, split))) for split in SPLITS})


def require_released(captures: Sequence[Capture], needs: Collection[Part], data: DataSettings) -> None:
    """These parts are downloads of their own; a long run without one is more likely an oversight."""
    for part in needs:
        layouts, attribute, remedy = RELEASED[part]
        released = [capture for capture in captures if isinstance(capture, layouts)]
        if getattr(data, part) != "none" and released and not any(getattr(c, attribute) for c in released):
            raise UserError(
                f"preset=paper trains on the dataset's {part}, and none were found. {remedy}, "
                f"name it with data.{part}=DIR, or set data.{part}=none to train without."
            )


def trained_on(record: Path, captures: Sequence[Capture]) -> list[str]:
    """Those of `captures` whose folders are named like a run's training outfits."""
    entries = json.loads(record.read_bytes())["train"] if record.is_file() else []
    names = {Path(entry["folder"]).name for entry in entries}
    return [capture.name for capture in captures if capture.folder.name in names]


def describe_data(data: DataSettings, captures: Sequence[Capture], family: Family | None = None) -> str:
    if family is not None and (own := family.describe_data(captures)):
        return own
    outfits = len(captures)
    count = f"{outfits} {'procedural' if data.root is None else 'captured'} outfit{'s' * (outfits != 1)}"
    return f"{count} ({data.people.rig} rig, {data.people.size} px)" if data.root is None else count
