"""Inspecting captures, and naming what is wrong with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from mvh_models.body.model import Body
from mvh_models.data.capture import Capture, View
from mvh_models.data.check.overlay import overlay
from mvh_models.data.check.silhouettes import NOTABLE, Silhouette, compare, sample_pixels
from mvh_models.data.crop import Subject, check_depth, locate
from mvh_models.errors import DataError, UserError

ARCHIVES = (".tar", ".tgz", ".gz", ".zip")
MOVED = 0.3
"""A view with this share astray, or one that both lacks and adds parts, has the right mask in the wrong place."""
STRAY = 0.15
"""Share of a depth map's points, or of a body's, that may fall outside the masks."""
T = TypeVar("T")


@dataclass(frozen=True)
class Fault:
    kind: str
    where: str
    message: str


def find_archives(root: Path) -> list[Fault]:
    """Archives near the top of a dataset with no folder of their name beside them."""
    faults = []
    for path in sorted([*root.glob("*"), *root.glob("main_data/*"), *root.glob("MVHumanNet*/*")]):
        stem, pieces, _ = path.name.partition(".")[0].partition("_part")
        if path.suffix.lower() in ARCHIVES and path.is_file() and not (path.parent / stem).is_dir():
            remedy = f"Join the pieces and unpack them: cat {stem}_part* | tar -xz" if pieces else "Unpack it."
            faults.append(Fault("archive", path.name, f"{path} is not unpacked. {remedy}"))
    return faults


@dataclass
class Inspection:
    """The faults and the overlaid views of one frame."""

    capture: Capture
    frame: str
    bodies: dict[str, Body]
    faults: list[Fault] = field(default_factory=list)
    tiles: dict[str, np.ndarray] = field(default_factory=dict)

    def _report(self, kind: str, camera: str, message: str) -> None:
        self.faults.append(Fault(kind, f"{self.capture.name}/{self.frame}/{camera}".rstrip("/"), message))

    def _attempt(self, kind: str, camera: str, action: Callable[..., T], *arguments: object) -> T | None:
        try:
            return action(*arguments)
        except UserError as error:
            self._report(kind, camera, str(error))
            return None

    def run(self) -> "Inspection":
        read = {name: self._attempt("file", name, self.capture.view, self.frame, name) for name in self.capture.cameras}
        views = {name: view for name, view in read.items() if view}
        masked = {name: view for name, view in views.items() if self._attempt("mask", name, view.person) is not None}
        keypoints = self._attempt("file", "", self.capture.keypoints3d, self.frame)
        joints = None if keypoints is None else keypoints[keypoints[:, 3] > 0.3, :3]
        skin = self._attempt("file", "", self._skin)
        marks: dict[str, Tensor] = {}
        if len(masked) > 1 and (subject := self._locate(list(masked.values()))):
            silhouettes = {name: Silhouette(view, subject.centre) for name, view in masked.items()}
            marks = self._check_masks(masked, silhouettes, subject)
            for name, view in masked.items():
                self._check_depth(name, view, silhouettes, subject)
            for what, points in (("keypoints", joints), ("body", skin)):
                if (
                    points is not None
                    and len(points)
                    and (share := _stray(points, list(silhouettes.values()))) > 2 * STRAY
                ):
                    self._report(what, "", f"{share:.0%} of the {what} fall outside the masks. Check their units.")
        blamed = {fault.where for fault in self.faults}
        for name, view in views.items():
            self.tiles[view.name] = overlay(view, joints, skin, marks.get(name), view.name in blamed)
        return self

    def _skin(self) -> Tensor | None:
        params = self.capture.body(self.frame)
        if params is None or (body := self.bodies.get(params.model)) is None:
            return None
        return body(params).vertices[0, body.faces.unique()[::20]]

    def _locate(self, views: list[View]) -> Subject | None:
        """Where the views agree on no person, look for the mistake that would explain it."""
        if subject := _located(views):
            return subject
        inverse = [_with_pose(view, view.camera.world_to_camera.inverse()) for view in views]
        if _located(inverse):
            self._report("extrinsics", "", "The extrinsics are camera-to-world. Invert them.")
            return None
        for unit, factor in (("millimetres", 1e-3), ("centimetres", 1e-2)):
            scale = torch.tensor([[1, 1, 1, factor]] * 3 + [[1, 1, 1, 1]])
            if _located([_with_pose(view, view.camera.world_to_camera * scale) for view in views]):
                self._report("units", "", f"The cameras' translations are in {unit}. Convert them to metres.")
                return None
        for index in range(len(views)) if len(views) > 2 else ():
            if subject := _located(views[:index] + views[index + 1 :]):
                return subject  # The masks' comparison then names the view.
        return self._attempt("cameras", "", locate, views)

    def _check_masks(
        self, views: dict[str, View], silhouettes: dict[str, Silhouette], subject: Subject
    ) -> dict[str, Tensor]:
        """Returns the pixels to mark in each view."""
        marks = {}
        for name, found in zip(
            views, compare(list(views.values()), list(silhouettes.values()), subject.centre), strict=True
        ):
            if found.surplus > MOVED or (found.lacking and found.surplus > NOTABLE):
                self._report(
                    "camera", name, f"Camera {name} disagrees with the others. It may have moved since calibration."
                )
            elif found.lacking:
                self._report("mask", name, f"The mask lacks about {found.lacking:.0%} of what the other views show.")
            elif found.surplus > 2 * NOTABLE:
                self._report(
                    "mask", name, f"{found.surplus:.0%} of the mask is extra, or missing from several other views."
                )
            else:
                continue
            marks[name] = torch.cat([found.surplus_pixels, views[name].camera.project(found.lacking_points)[0]])
        return marks

    def _check_depth(self, name: str, view: View, silhouettes: dict[str, Silhouette], subject: Subject) -> None:
        if view.depth is None or not view.depth.any():
            if self.capture.depth_folder:
                self._report("depth", name, f"The depth map is missing or empty under {self.capture.depth_folder}.")
            return
        try:
            check_depth(view, subject)
        except DataError as error:
            self._report("depth", name, str(error))
            return
        index, pixels = sample_pixels(view, view.depth.numpy() > 0)
        points = view.camera.unproject(pixels, view.depth.flatten()[index])
        moved = any(fault.kind == "camera" and fault.where == view.name for fault in self.faults)
        if not moved and (share := _stray(points, [s for key, s in silhouettes.items() if key != name])) > STRAY:
            self._report(
                "depth", name, f"{share:.0%} of the depth map lies outside other views' masks. It must be camera z."
            )


def _stray(points: Tensor, silhouettes: Sequence[Silhouette]) -> float:
    """The share outside a typical mask, which one faulty mask does not raise."""
    return float(np.median([silhouette.excludes(points).mean() for silhouette in silhouettes]))


def _with_pose(view: View, pose: Tensor) -> View:
    return replace(view, camera=replace(view.camera, world_to_camera=pose))


def _located(views: Sequence[View]) -> Subject | None:
    try:
        return locate(views)
    except DataError:
        return None


def find_gaps(capture: Capture) -> list[Fault]:
    """Calibration faults, and the pictures and masks that are missing from any frame; nothing is decoded."""
    try:
        if not (len(capture.poses) and capture.frames):
            raise DataError(f"{capture.folder} has no pictures.")
    except UserError as error:
        return [Fault("file", capture.name, str(error))]
    faults = []
    for camera in capture.cameras:
        pictured = [frame for frame in capture.frames if capture.image_file(frame, camera)]
        unmasked = [frame for frame in pictured if not capture.mask_file(frame, camera)]
        for what, frames in (("picture", sorted(set(capture.frames) - set(pictured))), ("mask", unmasked)):
            if frames:
                message = f"No {what} for {len(frames)} of {len(capture.frames)} frames: {', '.join(frames[:5])}"
                faults.append(Fault("missing", f"{capture.name}/{camera}", message + ", …" * (len(frames) > 5)))
    return faults
