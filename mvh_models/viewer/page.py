"""The viewer's page: its controls, and what they show. Names from files go into text fields, never into Markdown."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, get_args

import numpy as np
import torch
from viser import ViserServer

from mvh_models.config import Axis, BodySettings
from mvh_models.data.calibration import axis_vector
from mvh_models.data.discovery import open_captures
from mvh_models.errors import UserError
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import nearest_point
from mvh_models.viewer.captures import Captures
from mvh_models.viewer.content import Content, Source
from mvh_models.viewer.drawing import bounds_of, draw_camera, draw_shape, likely_up, points_of
from mvh_models.viewer.results import Results
from mvh_models.viewer.server import serving

NOTHING = "Nothing yet"
CAMERAS = "cameras"


class Page:
    def __init__(self, server: ViserServer, source: Source, up: Axis | None) -> None:
        self.server, self.source, self.lock, gui = server, source, RLock(), server.gui
        self.item: Any = gui.add_dropdown("Show", list(source.items()) or [NOTHING])
        self.frame = gui.add_slider("Time", 0, 1, 1, 0)
        self.up = gui.add_dropdown("Up", ["auto", *get_args(Axis)], initial_value=up or "auto")
        self.notes: Any = gui.add_text("Notes", "", multiline=True, disabled=True)
        self.picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", order=1e9)
        self.switches: dict[str, Any] = {}
        self.nodes: dict[str, tuple[str, Any]] = {}
        self.shown: tuple[str, int, str, float] | None = None
        for control in (self.item, self.frame, self.up):
            control.on_update(lambda _: self.show())
        self.show()

    def refresh(self) -> None:
        """Follow a run's newest result, unless an older one was chosen."""
        with self.lock:
            if (items := tuple(self.source.items())) and items != self.item.options:
                following = self.item.value == self.item.options[0]
                self.item.options = items
                self.item.value = items[0] if following else self.item.value
            self.show()

    def show(self) -> None:
        with self.lock:  # While a frame loads the slider may move on; the calls that waited then draw only its last.
            item = self.item.value
            frames = [] if item == NOTHING else self.source.frames(item)
            wanted = item, min(self.frame.value, max(len(frames) - 1, 0)), self.up.value, self.source.changed(item)
            if wanted == self.shown:
                return
            before, self.shown = self.shown, wanted
            try:
                content = self.source.content(item, wanted[1]) if frames else Content()
            except (UserError, OSError) as error:
                content = Content(notes=[str(error)])
            self.frame.max, self.frame.visible = max(len(frames) - 1, 1), len(frames) > 1
            notes = [f"Frame {frames[wanted[1]]}"] * (len(frames) > 1) + content.notes
            self.notes.value, self.notes.visible = "\n".join(notes), bool(notes)
            self._draw(content)
            if before is None or before[::2] != wanted[::2]:
                self._look_at(content)

    def _draw(self, content: Content) -> None:
        scene, nodes = self.server.scene, {}
        shapes = {name: shape for name, shape in content.shapes.items() if len(points_of(shape))}
        with self.server.atomic():
            for _, node in self.nodes.values():
                node.remove()
            for number, (name, shape) in enumerate(shapes.items()):
                nodes[f"/shape{number}"] = name, draw_shape(scene, f"/shape{number}", shape)
            for number, (camera, pixels) in enumerate(content.cameras.values()):
                nodes[f"/camera{number}"] = CAMERAS, draw_camera(scene, f"/camera{number}", camera, pixels)
            self.nodes = nodes
            for layer, _ in nodes.values():
                if layer not in self.switches:
                    self.switches[layer] = self.server.gui.add_checkbox(layer, True)
                    self.switches[layer].on_update(lambda _: self._switch())
            self._switch()
            if content.picture is not None:
                self.picture.image = content.picture
            self.picture.visible = content.picture is not None

    def _switch(self) -> None:
        with self.lock:
            layers = {layer for layer, _ in self.nodes.values()}
            for layer, switch in self.switches.items():
                switch.visible = layer in layers and len(layers) > 1
            for layer, node in self.nodes.values():
                node.visible = self.switches[layer].value or len(layers) == 1

    def _look_at(self, content: Content) -> None:
        points = torch.cat([torch.zeros(0, 3), *map(points_of, content.shapes.values())])
        if not len(points) and not content.cameras:
            return
        size = bounds_of(points).diff(dim=0)[0] if len(points) else torch.zeros(3)
        middle, distance = bounds_of(points).mean(0) if len(points) else None, 1.1 * size.norm().clamp_min(1e-3)
        if content.cameras:
            rig = stack([camera.resized(1, 1) for camera, _ in content.cameras.values()])
            middle = nearest_point(rig.position, rig.forward) if middle is None else middle
            distance = 1.6 * (rig.position - middle).norm(dim=1).median().clamp_min(1)
        assert middle is not None
        up = likely_up(points) if content.up is None else content.up
        up = up if self.up.value == "auto" else axis_vector(self.up.value)  # type: ignore[arg-type]
        eye = middle + distance * (up.roll(1) + 0.3 * up.roll(2) + (0.15 if content.cameras else 0.1) * up)
        self.server.scene.set_up_direction(up.numpy())
        first = self.server.initial_camera
        first.position, first.look_at, first.up = eye.numpy(), middle.numpy(), up.numpy()
        for camera in (client.camera for client in self.server.get_clients().values()):
            camera.position, camera.look_at, camera.up_direction = eye.numpy(), middle.numpy(), up.numpy()


def _source(path: Path, up: Axis | None, body: BodySettings) -> Source:
    results = Results(path)
    if path.is_file():
        results.content(path.name, 0)  # A broken file is an error of the command.
    elif results.folder == path:  # Not a run.
        try:
            return Captures(open_captures(path, up=up), body)
        except UserError as error:
            if not results.items():
                raise UserError(f"{error} Nor is it a run, or a folder with PLY, GLB, OBJ or picture files.") from None
    return results


@contextmanager
def open_page(path: Path, host: str, port: int, up: Axis | None, body: BodySettings) -> Iterator[Page]:
    source = _source(path, up, body)
    with serving(host, port) as server:
        yield Page(server, source, up)
