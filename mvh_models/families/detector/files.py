"""The files of LSP/MPII-MPHB and of COCO."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from mvh_models.data.calibration import same_shape
from mvh_models.data.capture import list_names
from mvh_models.data.splits import TEST_SHARE, VALIDATION_SHARE
from mvh_models.errors import DataError, UserError
from mvh_models.families.detector.pictures import Entry, Labelled, Pose, Split, as_boxes
from mvh_models.families.detector.workbook import read_cells
from mvh_models.geometry.boxes import Boxes, areas, clipped
from mvh_models.io.arrays import read_value, reading
from mvh_models.io.images import IMAGE_SUFFIXES, read_image
from mvh_models.io.tables import read_rows

MOST_BYTES = 1_000_000_000
MPHB_LABELS = "mphb-label.txt"
POSE_WORDS: dict[Pose, str] = {
    "bent": "ben[td]",
    "kneeling": "kneel",
    "lying": "lying|lie",
    "occlusion": "occlu|partial",
    "sitting": "sit",
    "upright": "upright|stand",
}
LISTS: dict[str, Split] = {"train+val": "train", "train": "train", "val": "validation", "test": "test"}


@dataclass
class Record:
    path: Path
    people: list[list[float]] = field(default_factory=list)
    crowds: list[list[float]] = field(default_factory=list)
    size: tuple[float, float] | None = None
    """Of the picture as it was labelled, where the file says."""
    pose: Pose | None = None
    split: Split | None = None

    def load(self) -> Labelled:
        pixels = read_image(self.path)
        height, width = pixels.shape[:2]
        if self.size and not same_shape(self.size, (width, height), 0.02):
            labelled = "x".join(f"{side:g}" for side in self.size)
            raise DataError(f"{self.path} is {width}x{height}, but was labelled at {labelled}. Make them agree.")

        def inside(rows: list[list[float]]) -> Boxes:
            boxes = clipped(as_boxes(rows) * (width / self.size[0] if self.size else 1), width, height)
            return boxes[areas(boxes) > 0]

        return Labelled(pixels, inside(self.people), inside(self.crowds), self.pose)


def _four_numbers(values: Sequence[Any]) -> list[float]:
    if len(numbers := [float(value) for value in values]) != 4 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"a box is four numbers, not {str(values)[:60]}")
    return numbers


def _require_small(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is over {MOST_BYTES // 10**9} GB. Keep only its people, or a part of its pictures.")


def _coco_pictures(path: Path, names: list[str]) -> Path:
    """The folder beside the file or above it, such as val2017 for annotations/instances_val2017.json."""
    part = path.stem.rpartition("_")[2]
    folders = [base / below for base in path.parents[:2] for below in ("", part, "images", f"images/{part}")]
    for folder in folders:
        if any((folder / name).is_file() for name in names[:: len(names) // 100 + 1]):
            return folder
    raise UserError(f"The pictures of {path}, such as {names[0]}, are not beside it or in ../{part} or ../images.")


def read_coco(path: Path) -> list[Record]:
    """Pictures without people stay, since a box in one is a mistake."""
    _require_small(path)
    content = read_value(path)
    with reading(path):
        wanted = {entry["id"] for entry in content["categories"] if entry["name"].lower() == "person"}
        names = [image["file_name"].replace("\\", "/") for image in content["images"]]
        if not wanted or not names:
            raise UserError(f"{path} has no {'pictures' if wanted else 'category named person'}. Name another file.")
        folder, records = _coco_pictures(path, names), {}
        for image, name in zip(content["images"], names, strict=True):
            size = float(image.get("width") or 0), float(image.get("height") or 0)
            records[image["id"]] = Record(folder / name, size=size if min(size) > 0 else None)
        for label in content["annotations"]:
            if label["category_id"] in wanted and (record := records.get(label["image_id"])):
                left, top, width, height = _four_numbers(label["bbox"])
                (record.crowds if label.get("iscrowd") else record.people).append(
                    [left, top, left + width, top + height]
                )
    return list(records.values())


def _files_below(folder: Path, depth: int = 3) -> Iterator[Path]:
    for path in (folder / name for name in list_names(folder) if name != "__MACOSX"):
        if path.suffix.lower() in IMAGE_SUFFIXES or not path.is_dir():
            yield path
        elif depth:
            yield from _files_below(path, depth - 1)


def _mphb_boxes(path: Path) -> dict[int, list[list[float]]]:
    _require_small(path)
    boxes: dict[int, list[list[float]]] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").lower().splitlines(), 1):
        try:
            if start := re.match(r"\s*idx\W*(\d+)", line):
                current = boxes.setdefault(int(start[1]), [])
            elif line.lstrip().startswith("source") or not boxes:
                continue
            elif words := re.sub(r"^\s*bbox\w*:?|[,;]", " ", line).split():
                x1, y1, x2, y2 = _four_numbers(words)
                current.append([min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)])
        except ValueError as error:
            raise UserError(f"Line {number} of {path} is not x1 y1 x2 y2. Mend or remove it.") from error
    if not boxes:
        raise UserError(f"{path} has no line `idx: NUMBER`. Restore it from its source.")
    return boxes


def _listed(path: Path, setting: str) -> list[int]:
    """Picture numbers, however they are written, and no titles."""
    cells = read_cells(path) if path.suffix.lower() == ".xlsx" else (c for row in read_rows(path, setting) for c in row)
    return [int(found[1]) for cell in cells if (found := re.fullmatch(r"(\d{1,9})(\.0*|\.[a-zA-Z]+)?", cell.strip()))]


def read_mphb(folder: Path, setting: str) -> list[Record]:
    """The label file, numbered pictures, split lists and pose lists, wherever under `folder` they were unpacked."""
    files = list(_files_below(folder))
    if (labels := next((path for path in files if path.name.lower() == MPHB_LABELS), None)) is None:
        raise UserError(f"{setting}={folder} has no MPHB-label.txt. Name MPHB's folder, or a COCO .json file.")
    pictures = {int(p.stem): p for p in files if p.stem.isdecimal() and p.suffix.lower() in IMAGE_SUFFIXES}
    boxes = _mphb_boxes(labels)
    if not (present := boxes.keys() & pictures.keys()):
        raise UserError(f"{setting}={folder} has no picture such as {min(boxes):05d}.jpg. Unpack MPHB's images in it.")
    home = pictures[min(present)].parent
    records = {n: Record(pictures.get(n, home / f"{n:05d}.jpg"), people) for n, people in boxes.items()}
    lists = [path for path in files if path.suffix.lower() in (".txt", ".csv", ".xlsx") and path.name[0] != "~"]

    def named(pattern: str) -> list[Record]:
        paths = (path for path in lists if re.search(pattern, path.stem.lower()))
        return [records[number] for path in paths for number in _listed(path, setting) if number in records]

    for name, split in LISTS.items():
        for record in named(f"^{re.escape(name)}$"):
            record.split = split
    for pose, words in POSE_WORDS.items():
        for record in named(f"(?<![a-z])({words})"):
            record.pose = pose
    # A list of one side leaves the rest to the other.
    if sides := {"test" if record.split == "test" else "train" for record in records.values() if record.split}:
        for record in records.values():
            record.split = record.split or (None if len(sides) == 2 else "train" if "test" in sides else "test")
        return [record for record in records.values() if record.split]
    return list(records.values())


def _without_share(records: list[Record], share: float) -> tuple[list[Record], list[Record]]:
    """The rest, and the share. The pictures' names decide, and not their order or their folder."""
    shuffled = sorted(records, key=lambda record: hashlib.sha256(record.path.name.encode()).digest())
    count = max(round(len(records) * share), 1) if len(records) > 1 else 0
    return shuffled[count:], shuffled[:count]


@lru_cache(maxsize=2)
def _read(location: str, setting: str) -> list[Record]:
    if (path := Path(location)).is_dir():
        return read_mphb(path, setting)
    if not path.is_file() or path.suffix.lower() != ".json":
        raise UserError(f"{setting}={location} is neither MPHB's folder nor a COCO .json file.")
    return read_coco(path)


def file_entries(boxes: str | None, test_boxes: str | None, split: Split) -> list[Entry]:
    """Where the files name no test or validation pictures, a tenth and then a twentieth are held out."""
    test = _read(test_boxes, "model.test_boxes") if test_boxes else []
    test = [record for record in test if record.split == "test"] or test
    splits: dict[Split, list[Record]] = {"test": test}
    if boxes and not (test and split == "test"):
        records, tested = _read(boxes, "model.boxes"), {record.path for record in test}
        rest = [record for record in records if record.split in ("train", None) and record.path not in tested]
        if not (test := test or [record for record in records if record.split == "test"]):
            rest, test = _without_share(rest, TEST_SHARE)
        if not (validation := [record for record in records if record.split == "validation"]):
            rest, validation = _without_share(rest, VALIDATION_SHARE)
        splits = {"train": rest, "validation": validation, "test": test}
    if not splits[split] and split != "validation":
        raise UserError(f"model.boxes={boxes} leaves no picture to {split} on. Add pictures, or model.test_boxes=.")
    return [Entry(f"{record.path.parent.name}/{record.path.stem}", record.load) for record in splits[split]]
