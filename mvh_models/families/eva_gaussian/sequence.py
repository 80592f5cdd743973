"""Free-viewpoint video of a whole capture. Finished pictures are kept, so that the command can continue."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path

import torch
from torch import Tensor

from mvh_models.data.capture import Capture
from mvh_models.data.closeup_files import fingerprint
from mvh_models.data.crop import middle_of
from mvh_models.data.requests import frame_named, requested_capture
from mvh_models.data.view import View
from mvh_models.data.views import spread
from mvh_models.errors import DataError, UserError
from mvh_models.families.eva_gaussian.settings import EvaRequest
from mvh_models.families.eva_gaussian.tour import Pair, Ring, colour_ratio, matching_gains, read_path, recoloured
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.io.atomic import atomic
from mvh_models.io.images import read_image, to_tensor, write_image
from mvh_models.io.outputs import Outputs
from mvh_models.io.ply import write_gaussians
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.render.sheet import in_rows
from mvh_models.render.turntable import BACKDROP

SURVEYED_FRAMES, SURVEYED_VIEWS, COLOUR_FRAMES = 8, 6, 2


def _frames(capture: Capture, words: Sequence[str]) -> Sequence[str]:
    if [word.lower() for word in words] == ["all"]:
        return sorted(capture.frames, key=lambda name: name.removeprefix("A-").zfill(20))
    frames = [frame_named(capture, word) for word in words]
    if unknown := [frame for frame in frames if frame not in capture.frames]:
        raise UserError(f"{capture.folder} has no frame {unknown[0]!r}. frames= takes all, or names with commas.")
    return frames


@dataclass
class Sequencer:
    reconstruct: Callable[[Sequence[View], Tensor], Gaussians]
    render: Callable[[Gaussians, Camera], Tensor]
    request: EvaRequest

    def __post_init__(self) -> None:
        self.capture = requested_capture(self.request)
        self.frames, self.names = _frames(self.capture, self.request.frames), self.request.views or self.capture.cameras
        if unknown := set(self.names) - set(self.capture.cameras):
            raise UserError(f"{self.capture.folder} has no camera {min(unknown)!r}.")
        centres = []
        for frame in spread(self.frames, SURVEYED_FRAMES):
            masked = [name for name in self.names if self.capture.mask_file(frame, name)]
            with suppress(DataError):
                views = [self.capture.view(frame, name) for name in spread(masked, SURVEYED_VIEWS)]
                centres += [middle_of(views)] if len(views) >= 2 else []
        if not centres:
            raise UserError(f"No two masks of {self.capture.folder} agree on a person. Run `mvh check`.")
        self.ring = Ring.of(self.capture, self.names, torch.stack(centres).mean(0))
        self.gaussians = lru_cache(len(self.ring.arcs))(self._gaussians)

    @cached_property
    def gains(self) -> dict[str, list[float]]:
        ratios = [(pair, torch.zeros(3)) for pair in self.ring.arcs]
        for index, pair in enumerate(self.ring.arcs if self.request.match_colours else ()):
            found = []
            for frame in spread(self.frames, COLOUR_FRAMES):
                try:
                    views = [self.capture.view(frame, name) for name in pair]
                    found.append(colour_ratio(views, self.reconstruct(views, self.capture.up).means.cpu()))
                except DataError:
                    continue
            ratios[index] = pair, torch.stack(found or [torch.zeros(3)]).mean(0)
        return matching_gains(ratios)

    def _gaussians(self, frame: str, pair: Pair) -> Gaussians | None:
        try:
            views = [recoloured(self.capture.view(frame, name), self.gains[name]) for name in pair]
            return self.reconstruct(views, self.capture.up)
        except DataError as error:
            print(f"Left out: {error}")
            return None

    def picture(self, frame: str, camera: Camera) -> Tensor:
        """Where the nearest pairs fail in a frame, the others stand in; where all do, it is empty."""
        for weights in (self.ring.weights(camera), dict.fromkeys(self.ring.arcs, 1.0)):
            found = [(weight, self.gaussians(frame, pair)) for pair, weight in weights.items()]
            if drawn := [(weight, self.render(gaussians, camera)) for weight, gaussians in found if gaussians]:
                return torch.stack([weight * picture for weight, picture in drawn]).sum(0) / sum(w for w, _ in drawn)
        return torch.full((3, camera.height, camera.width), BACKDROP)

    def _keep_gaussians(self, frame: str, path: Path) -> None:
        if parts := [*filter(None, (self.gaussians(frame, pair) for pair in self.ring.arcs))]:
            whole = Gaussians(
                *(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(Gaussians))
            )
            with atomic(path) as partial:
                write_gaussians(partial, replace(whole, colours=whole.colours[:, :3]))

    def run(self, folder: Path, weights: Sequence[Tensor]) -> Outputs:
        request, capture = self.request, self.capture
        count = max(len(self.frames), request.video_frames)
        if request.path == "orbit":
            path = self.ring.orbit(count, request.size)
        else:
            path = read_path(Path(request.path).expanduser(), count, request.size)
        files = [
            find(f, name)
            for f in self.frames
            for name in self.names
            for find in (capture.image_file, capture.mask_file)
        ]
        shots = [(camera.K.tolist(), camera.world_to_camera.tolist()) for camera in path]
        digest = hashlib.sha256(fingerprint(*files, shots, capture.poses.tolist(), request.match_colours))
        for tensor in weights:
            digest.update(tensor.detach().cpu().numpy().tobytes())
        kept = folder / f"frames-{digest.hexdigest()[:8]}"
        pictures = [kept / f"{index:06d}.png" for index in range(count)]
        for index, camera in enumerate(progress(path, "video", leave=False)):
            frame = self.frames[index * len(self.frames) // count]
            if request.keep_ply and not (ply := kept / "gaussians" / f"{frame}.ply").is_file():
                self._keep_gaussians(frame, ply)
            if not pictures[index].is_file():
                with atomic(pictures[index]) as partial:
                    write_image(partial, self.picture(frame, camera))
        print(kept)
        preview = in_rows([to_tensor(read_image(picture)) for picture in spread(pictures, 8)], 4)
        return {"video.mp4": Video(map(read_image, pictures), request.fps), "preview.png": preview}
