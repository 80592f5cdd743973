"""Which pictures train and test the detector, and the crops that it trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.data.augment import log_gains
from mvh_models.data.capture import Capture
from mvh_models.data.view import convex_outline
from mvh_models.data.views import random_frame, spread
from mvh_models.errors import UserError
from mvh_models.families.detector.files import file_entries
from mvh_models.families.detector.pictures import POSES, Entry, Labelled, Split, as_boxes
from mvh_models.families.detector.procedural import procedural_entries
from mvh_models.families.detector.settings import DetectorSettings
from mvh_models.geometry.boxes import areas, clipped
from mvh_models.io.images import to_tensor
from mvh_models.nn.detection import resized
from mvh_models.paths import people_folder

MOST_PEOPLE = 100
"""In one crop; the largest are kept."""
LEAST_SHOWN = 0.2
"""A person with less of their box inside a crop is not in it."""
MOST_PROCEDURAL = 60_000
GREY = (124, 116, 104)


@dataclass(frozen=True)
class Crop:
    picture: Float[Tensor, "*batch 3 size size"]
    people: Float[Tensor, "*batch most 4"]
    """Corners, as shares of the side."""
    present: Bool[Tensor, "*batch most"]


def random_crop(labelled: Labelled, size: int, zoom: float, squashed: bool, rng: np.random.Generator) -> Crop:
    """A square of the picture at about the scale at which it is scored, perhaps mirrored, with grey beyond it."""
    own = np.array(labelled.pixels.shape[1::-1])
    scale = size * zoom ** rng.uniform(-1, 1) / (own if squashed else np.sqrt(own.prod()))
    shape = (own * scale).round().clip(1, 16 * size).astype(int)
    shift = (rng.random(2) * (size - shape)).round()
    moved = np.c_[np.eye(2), shift]
    pixels = cv2.warpAffine(resized(labelled.pixels, tuple(shape.tolist())), moved, (size, size), borderValue=GREY)
    picture, boxes = to_tensor(pixels), labelled.people
    picture = (picture * picture.new_tensor(np.exp(log_gains(rng)))[:, None, None]).clamp(max=1)
    whole = (boxes * boxes.new_tensor(np.tile(shape / own, 2)) + boxes.new_tensor(np.tile(shift, 2))) / size
    boxes = clipped(whole, 1, 1)
    boxes = boxes[areas(boxes) > LEAST_SHOWN * areas(whole)]
    boxes = boxes[areas(boxes).argsort(descending=True, stable=True)[:MOST_PEOPLE]]
    if rng.random() < 0.5:
        picture, boxes = picture.flip(-1), torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], 1)
    boxes = pad(boxes, (0, 0, 0, MOST_PEOPLE - len(boxes)))
    return Crop(picture, boxes, areas(boxes) > 0)


def _captured(capture: Capture, frame: str, camera: str) -> Labelled:
    view = capture.view(frame, camera)
    outline = convex_outline(view.person())
    return Labelled(view.pixels, as_boxes([[*outline.min(0), *outline.max(0) + 1]]))


def _view_entry(capture: Capture, frame: str, camera: str) -> Entry:
    return Entry(f"{capture.name}/{frame}/{camera}", partial(_captured, capture, frame, camera))


def _uses_masks(settings: DetectorSettings, captures: Sequence[Capture]) -> bool:
    """The engine's own procedural outfits are left unread: they seldom lie or kneel, and are never hidden."""
    own = not captures[0].folder.is_relative_to(people_folder())
    if own and (settings.boxes or settings.test_boxes):
        raise UserError("data.root and a file of boxes both name pictures. Leave one out, or set data.root=null.")
    return own


def _has_files(settings: DetectorSettings, split: Split) -> bool:
    return bool(settings.boxes or (settings.test_boxes and split == "test"))


def _split_of(captures: Sequence[Capture]) -> Split:
    return "test" if captures[0].split == "test" else "validation"


def training_entries(settings: DetectorSettings) -> list[Entry]:
    if settings.boxes:
        return file_entries(settings.boxes, settings.test_boxes, "train")
    return procedural_entries("train", settings.people * len(POSES), settings.size)


def held_out_entries(settings: DetectorSettings, captures: Sequence[Capture], limit: int) -> list[Entry]:
    if _uses_masks(settings, captures):
        chosen = spread(captures, limit)
        views = [[(c, frame, camera) for frame in c.frames for camera in c.cameras] for c in chosen]
        # Evenly spaced views would keep to the same cameras.
        rng, each = np.random.default_rng(0), -(-limit // len(chosen))
        return spread([_view_entry(*own[i]) for own in views for i in sorted(rng.permutation(len(own))[:each])], limit)
    if _has_files(settings, split := _split_of(captures)):
        return spread(file_entries(settings.boxes, settings.test_boxes, split), limit)
    return procedural_entries(split, min(limit, MOST_PROCEDURAL), settings.size)


def describe_pictures(settings: DetectorSettings, captures: Sequence[Capture]) -> str | None:
    """Of the training or the test outfits' stand-ins."""
    if _uses_masks(settings, captures):
        return None
    split: Split = "test" if captures[0].split == "test" else "train"
    if _has_files(settings, split):
        return f"{len(file_entries(settings.boxes, settings.test_boxes, split))} labelled pictures"
    return f"{settings.people if split == 'train' else 'other'} procedural people in six classes of pose"


class Crops:
    notes: Sequence[str] = ()

    def __init__(self, settings: DetectorSettings, captures: Sequence[Capture], squashed: bool) -> None:
        self.settings, self.squashed = settings, squashed
        self.sources: Sequence[Capture | Entry] = captures
        if _uses_masks(settings, captures):
            self.notes = ["Boxes come from the masks, so anyone else in a picture is taught as background."]
        else:
            self.sources = training_entries(settings)

    def __len__(self) -> int:
        return len(self.sources)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Crop]:
        if isinstance(entry := self.sources[index], Capture):
            entry = _view_entry(entry, random_frame(entry, rng), entry.cameras[int(rng.integers(len(entry.cameras)))])
        return entry.name, random_crop(entry.load(), self.settings.size, self.settings.zoom, self.squashed, rng)
