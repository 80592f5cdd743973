"""A frame of a capture: its cameras and pictures, its body, its keypoints and the points of its depth maps."""

from collections.abc import Sequence

import cv2
import torch

from mvh_models.body.model import find_body_file
from mvh_models.config import BodySettings
from mvh_models.data.bodies import fitted_bodies
from mvh_models.data.capture import Capture
from mvh_models.data.view import View
from mvh_models.errors import UserError
from mvh_models.geometry.mesh import Mesh
from mvh_models.viewer.content import Content, Pixels

THUMBNAIL, POINTS = 384, 20_000
"""Pixels along a picture's longer side, and the most points from one depth map."""
SKIN, MARK = (0.55, 0.7, 0.9), (1.0, 0.2, 0.1)
NO_FACES = torch.zeros(0, 3, dtype=torch.long)


def _thumbnail(view: View) -> Pixels:
    factor = min(THUMBNAIL / max(view.pixels.shape), 1)
    return cv2.resize(view.pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def _points(view: View) -> torch.Tensor:
    assert view.depth is not None
    index = view.depth.flatten().nonzero()[:, 0]
    index = index[:: len(index) // POINTS + 1]
    points = view.camera.unproject(view.camera.pixel_centres(index), view.depth.flatten()[index])
    return torch.cat([points, torch.from_numpy(view.pixels).flatten(0, 1)[index] / 255], 1)


class Captures:
    def __init__(self, captures: Sequence[Capture], body: BodySettings) -> None:
        self.captures, self.body = {capture.name: capture for capture in captures}, body

    def items(self) -> Sequence[str]:
        return list(self.captures)

    def frames(self, item: str) -> Sequence[str]:
        return self.captures[item].frames

    def changed(self, item: str) -> float:
        return 0

    def _add_body(self, content: Content, capture: Capture, frame: str) -> None:
        if (fit := capture.body(frame)) is None:
            return
        at_hand = bool(self.body.models and fit.model != "open" and find_body_file(fit.model, self.body.models))
        bodies = fitted_bodies([capture], self.body.model_copy(update={"stand_in": self.body.stand_in or not at_hand}))
        vertices = bodies.posed(capture, frame).vertices[0]
        content.shapes["body"] = Mesh(vertices, bodies.body.faces, torch.tensor(SKIN).expand_as(vertices))
        content.notes += bodies.notes

    def content(self, item: str, frame: int) -> Content:
        capture = self.captures[item]
        if not capture.frames:
            raise UserError(f"{capture.folder} has no pictures.")
        name, content, clouds = capture.frames[frame], Content(up=capture.up), []
        for camera in capture.cameras:
            try:
                view = capture.view(name, camera)
            except UserError as error:
                content.notes.append(str(error))
                continue
            content.cameras[camera] = view.camera, _thumbnail(view)
            clouds += [] if view.depth is None else [_points(view)]
        try:
            self._add_body(content, capture, name)
            if (keypoints := capture.keypoints3d(name)) is not None:
                found = keypoints[keypoints[:, 3] > 0, :3]
                content.shapes["keypoints"] = Mesh(found, NO_FACES, torch.tensor(MARK).expand_as(found))
        except UserError as error:
            content.notes.append(str(error))
        if clouds:
            points, colours = torch.cat(clouds).split(3, 1)
            content.shapes["depth"] = Mesh(points, NO_FACES, colours)
        return content
