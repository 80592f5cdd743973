"""Labelled pictures, and the augmented crops of them that the head trains on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.body.keypoints import KEYPOINTS
from mvh_models.data.capture import Capture
from mvh_models.data.memo import Memo
from mvh_models.data.splits import split_captures
from mvh_models.data.view import View, convex_outline
from mvh_models.data.views import random_frame
from mvh_models.errors import DataError
from mvh_models.families.landmarks import augment
from mvh_models.families.landmarks.points import LOWER, MARGIN, POINTS, UPPER, Box, Places, roll_of, shifted
from mvh_models.families.landmarks.settings import PATCH, LandmarkSettings
from mvh_models.geometry.window import AffineWindow
from mvh_models.io.arrays import read_arrays, reading

SURE = 0.3
"""Keypoints of less confidence are not labels."""
ARMS_AND_NECK, HEAD_AND_HIPS = [1, 2, 3, 4, 5, 6, 7], [0, 17, 18, 8, 9, 12]
MEMORY_GB = 2


def _dense(capture: Capture, frame: str, camera: str) -> Float[np.ndarray, "landmarks 2"] | None:
    path = capture.folder / "labels" / f"{frame}.npz"
    arrays = read_arrays(path, ["cameras", "landmarks2d"]) if path.is_file() else {}
    with reading(path):
        found = dict(zip(arrays.get("cameras", ()), arrays.get("landmarks2d", ()), strict=False)).get(camera)
        return None if found is None else found.reshape(POINTS - KEYPOINTS, 3)[:, :2]


@dataclass(frozen=True)
class Labelled:
    view: View
    places: Places
    known: np.ndarray
    """Which of them are labels. Hidden points are, and a capture without dense landmarks has only keypoints."""

    @classmethod
    def read(cls, capture: Capture, frame: str, camera: str) -> "Labelled":
        view, keypoints = capture.view(frame, camera), capture.keypoints2d(frame, camera)
        if keypoints is None or not (keypoints[:, 2] > SURE).any():
            raise DataError(f"{view.name} has no 2D keypoints. `mvh annotate` and `mvh synth` write them.")
        view.person()
        places, known = np.zeros((POINTS, 2)), np.zeros(POINTS, bool)
        places[:KEYPOINTS], known[:KEYPOINTS] = keypoints[:, :2].numpy(), keypoints[:, 2].numpy() > SURE
        if (dense := _dense(capture, frame, camera)) is not None:
            places[KEYPOINTS:], known[KEYPOINTS:] = dense, True
        return cls(view, np.where(known[:, None], places - 0.5, places[known].mean(0)), known)

    @property
    def outline(self) -> Float[np.ndarray, "n 2"]:
        return convex_outline(self.view.person()).astype(float)

    @property
    def box(self) -> Box:
        outline = self.outline
        return np.stack([outline.min(0) - 0.5, outline.max(0) + 0.5])

    def cover(self, window: AffineWindow) -> Float[np.ndarray, "h w 1"]:
        """How much of each of the window's pixels is person. The rim, which holds some backdrop, counts for less."""
        soft = window.warped(cv2.GaussianBlur(self.view.person().view(np.uint8) * 255, (3, 3), 0.7))
        return (soft[..., None] / np.float32(160) - 0.5).clip(0, 1)


def pick(capture: Capture, turn: int) -> tuple[str, str, np.random.Generator]:
    """A frame, a camera, and further randomness, all fixed by the outfit and `turn`. Turns go round the cameras."""
    name = list(capture.name.encode())
    rng = np.random.default_rng([turn, *name])
    frame, cameras = random_frame(capture, rng), np.random.default_rng(name).permutation(capture.cameras)
    return frame, str(cameras[turn % len(cameras)]), rng


def _framing(rng: np.random.Generator, person: Labelled, size: tuple[int, int]) -> AffineWindow:
    """Mostly as the last pass of inference frames a person; else as a box or the whole picture may."""
    outline, upright = person.outline, roll_of(person.places) if person.known[UPPER + LOWER].all() else 0
    if rng.random() < 0.1:  # Only the upper body.
        hips = person.places[[8, 10]].mean(0) if person.known[[8, 10]].all() else outline.mean(0)
        outline = np.vstack([outline[outline[:, 1] <= hips[1]], hips, person.places[UPPER]])
    if rng.random() < 0.72:
        margin, roll, slip = MARGIN * np.exp(rng.normal(0, 0.08)), upright + rng.normal(0, 13), 0.03
    else:
        margin, roll = 1.05 + rng.exponential(0.4), rng.normal(0, 25)
        slip = 0.03 + 0.2 * (1 - 1 / margin)
    window = AffineWindow.about(outline, size, margin, roll)
    stretch, middle = np.exp(rng.normal(0, 0.07)), size[0] / 2
    affine = window.affine * [[stretch], [1]] + [[0, 0, middle * (1 - stretch)], [0, 0, 0]]
    return shifted(AffineWindow(affine, size), rng.normal(0, slip, 2))


def _undressed(rng: np.random.Generator, person: Labelled, normals: Float[Tensor, "3 h w"]) -> Labelled:
    """Bare above the hips, as no procedural person is."""
    chest = np.linspace(person.places[1], person.places[8], 6)[1:5]
    anchors = np.vstack(
        [person.places[HEAD_AND_HIPS], person.places[[10, 11, 13, 14]], person.places[ARMS_AND_NECK], chest]
    )
    rows, columns = np.nonzero(person.view.person())
    nearest = np.linalg.norm(np.c_[columns, rows][:, None] - anchors, axis=2).argmin(1)
    upper = nearest >= len(HEAD_AND_HIPS) + 4
    pixels, chosen = person.view.pixels.copy(), (rows[upper], columns[upper])
    pixels[chosen] = augment.bare(rng, normals.permute(1, 2, 0).numpy())[chosen].clip(0, 255)
    return replace(person, view=replace(person.view, pixels=pixels))


@dataclass(frozen=True)
class Crop:
    picture: UInt8[Tensor, "*batch 3 h w"]
    positions: Float[Tensor, "*batch points 2"]
    weights: Float[Tensor, "*batch points"]
    """They add up to 1, of which the keypoints have half."""


@dataclass(frozen=True)
class Lesson:
    crop: Crop
    channels: Float[Tensor, "*batch 1 features"]
    patches: Float[Tensor, "*batch patches 1"]
    """With `channels`, the dropout's factors on the features."""


class CropSet:
    notes: Sequence[str] = ()

    def __init__(self, captures: Sequence[Capture], settings: LandmarkSettings, features: int) -> None:
        self.settings, self.features, self.memo = settings, features, Memo(MEMORY_GB if settings.pool else 0)
        spare = max(int(len(captures) * settings.calibration), settings.calibration > 0)
        self.outfits = {"head": captures[: len(captures) - spare], "calibration": captures[len(captures) - spare :]}
        if not self.outfits["head"]:  # A lone outfit spares frames instead.
            parts = split_captures(captures)
            self.outfits = {"head": parts.train or captures, "calibration": parts.test}
        self.turns = math.ceil((settings.pool or 1) / len(captures))

    def __len__(self) -> int:
        return len(self.outfits["head"]) * self.turns

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Lesson]:
        outfits, net = self.outfits[stage], self.settings.net
        capture = outfits[index // self.turns % len(outfits)]
        turn = index % self.turns if self.settings.pool else int(rng.integers(2**31))
        crop = self.memo.get((capture.folder, turn), lambda: self._crop(capture, turn))
        dropout = self.settings.dropout * (stage == "head")
        channels = (rng.random((1, self.features)) >= dropout) / (1 - dropout)
        patches = rng.random((net.height * net.width // PATCH**2, 1)) >= dropout / 2
        return f"{capture.name}/{turn}", Lesson(
            crop, torch.from_numpy(channels).float(), torch.from_numpy(patches).float()
        )

    def _with_bystander(self, rng: np.random.Generator, canvas: augment.Canvas) -> augment.Canvas:
        others = self.outfits["head"]
        capture = others[int(rng.integers(len(others)))]
        other = Labelled.read(capture, *pick(capture, int(rng.integers(2**31)))[:2])
        window = AffineWindow.about(other.outline, self.settings.net.size, rng.uniform(1.1, 3), rng.normal(0, 10))
        window = shifted(window, np.array([rng.choice([-1, 1]) * rng.uniform(0.3, 0.55), rng.normal(-0.1, 0.12)]))
        return canvas + (window.warped(other.view.pixels) - canvas) * other.cover(window)

    def _crop(self, capture: Capture, turn: int) -> Crop:
        frame, camera, rng = pick(capture, turn)
        person, size = Labelled.read(capture, frame, camera), self.settings.net.size
        if rng.random() < 0.15 and person.known[:15].all() and (normals := capture.normals(frame, camera)) is not None:
            person = _undressed(rng, person, normals)
        window = _framing(rng, person, size)
        own = window.warped(person.view.pixels).astype(np.float32)
        canvas = augment.clutter(rng, size) if rng.random() < 0.8 else own
        if rng.random() < 0.2:
            canvas = self._with_bystander(rng, canvas)
        pixels = (canvas + (augment.creased(rng, own) - canvas) * person.cover(window)).clip(0, 255).astype(np.uint8)
        augment.add_shapes(rng, pixels, rng.uniform(0.03, 0.12, rng.choice([0, 0, 0, 1, 2])))
        pixels = augment.photographed(rng, pixels.astype(np.float32))
        if rng.random() < 0.25:  # The picture's edge.
            edge = shifted(
                AffineWindow.about(np.array([(0, 0), size]), size, 0.9, rng.normal(0, 15)), rng.normal(0, 0.1, 2)
            )
            pixels *= cv2.warpAffine(np.ones_like(pixels), edge.affine, size)
        positions = window.inside(person.places)
        inside = ((positions > 0) & (positions < size)).all(1)
        weights = person.known * np.where(inside, 1, 0.2)
        weights[:KEYPOINTS] *= (POINTS - KEYPOINTS) / KEYPOINTS
        arrays = (
            pixels.transpose(2, 0, 1).copy(),
            positions.astype(np.float32),
            (weights / weights.sum()).astype(np.float32),
        )
        return Crop(*map(torch.from_numpy, arrays))
