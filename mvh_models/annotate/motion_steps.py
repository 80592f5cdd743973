"""The steps from videos to pictures, keypoints and a fitted body. Each returns what it found, for the record."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from mvh_models.annotate.alignment import estimate_offsets, sampled_frames, view_tracks
from mvh_models.annotate.estimation import EstimatedKeypoints
from mvh_models.annotate.fitting import bends, fit_body
from mvh_models.annotate.performer import FEWEST_JOINTS, find_performer
from mvh_models.annotate.priors import PosePrior
from mvh_models.annotate.rig import Lens, easymocap_files
from mvh_models.annotate.settings import AnnotateSettings
from mvh_models.annotate.skeletons import KeypointFiles
from mvh_models.annotate.triangulation import triangulate
from mvh_models.annotate.videos import Recording, shared_span
from mvh_models.annotate.workshop import Workshop
from mvh_models.body.model import Body
from mvh_models.data.calibration import HALF_PIXEL, axis_name, undistorted, undistorted_points
from mvh_models.data.detections import read_detection
from mvh_models.data.fits import fit_arrays, read_keypoints
from mvh_models.data.layouts.easymocap import EasyMocap
from mvh_models.data.openpose import TRUNK, People
from mvh_models.engine.runtime import Runtime
from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic, write_json, write_text
from mvh_models.io.progress import progress

T = TypeVar("T")
Result = dict[str, Any]


def save_picture(path: Path, pixels: np.ndarray) -> None:
    with atomic(path) as partial_path:
        Image.fromarray(pixels).save(partial_path, quality=95, subsampling=0, compress_level=1)


@dataclass
class Take:
    """One performance, and all that its steps share."""

    settings: AnnotateSettings
    runtime: Runtime
    shop: Workshop
    recordings: list[Recording]
    lenses: list[Lens]
    source: KeypointFiles | EstimatedKeypoints
    body: Body
    prior: PosePrior | None

    @cached_property
    def span(self) -> tuple[list[int], int]:
        return shared_span(self.recordings, self.shop.record("align")["result"]["offsets"])

    @cached_property
    def frames(self) -> dict[str, int]:
        """The kept moments by name. They count from the first that all videos show."""
        a_pose, length = self.settings.a_pose, self.span[1]
        if (a_pose or 0) >= length:
            raise UserError(f"a_pose={a_pose} is beyond the {length} frames that the videos share.")
        moments = sorted({*range(0, length, self.settings.every), *([] if a_pose is None else [a_pose])})
        return {f"{'A-' * (moment == a_pose)}{moment:06d}": moment for moment in moments}

    @property
    def times(self) -> list[float]:
        return [moment / self.recordings[0].fps for moment in self.frames.values()]

    def each_view(self, work: Callable[[int], T]) -> list[T]:
        """The views are shared between the processes, and all get every result."""
        own = [(view, work(view)) for view in range(self.runtime.rank, len(self.lenses), self.runtime.ranks)]
        return [result for _, result in sorted(self.runtime.gather(own), key=lambda pair: pair[0])]

    def people(self, view: int, frames: list[int]) -> list[People]:
        """Without distortion."""
        found, lens = self.source.people(view, frames), self.lenses[view]
        for person in (person for people in found for person in people):
            person[:, :2] = undistorted_points(person[:, :2], lens.K, lens.distortion.tolist()) * (person[:, 2:] > 0)
        return found

    def keypoints3d(self) -> torch.Tensor:
        found = (read_keypoints(self.shop.out / "keypoints3d" / f"{frame}.json") for frame in self.frames)
        return torch.stack([torch.zeros(25, 4) if points is None else points for points in found])


def align(take: Take) -> Result:
    settings, names, fps = take.settings, [lens.name for lens in take.lenses], take.recordings[0].fps
    if not (offsets := list(settings.offsets)):
        length = min(recording.length for recording in take.recordings)
        frames = sampled_frames(length, fps, settings.search, 1 if settings.keypoints else settings.every)
        tracks = take.each_view(lambda view: view_tracks(frames, take.people(view, frames), take.lenses[view]))
        found = estimate_offsets(tracks, names, min(round(settings.search * fps), length // 2))
        offsets = [offset or 0 for offset in found]
        if unknown := [name for name, offset in zip(names, found, strict=True) if offset is None]:
            take.runtime.say(
                f"Warning: no motion aligns {', '.join(unknown)} with {names[0]}, so they are taken to start together. "
                "If they do not, give offsets= or a longer search=, with a new out=."
            )
    take.runtime.say(
        f"offsets={','.join(map(str, offsets))}: the videos share {shared_span(take.recordings, offsets)[1]} frames."
    )
    return {"offsets": offsets}


def _extract(take: Take, view: int) -> None:
    lens, start = take.lenses[view], take.span[0][view]
    files = {start + m: take.shop.out / "images" / lens.name / f"{frame}.jpg" for frame, m in take.frames.items()}
    missing = [number for number, path in files.items() if not path.is_file()]
    for number, pixels in progress(take.recordings[view].read(missing), lens.name, total=len(missing), leave=False):
        save_picture(files[number], undistorted(pixels, lens.K + HALF_PIXEL, lens.distortion.tolist(), smooth=True))


def pictures(take: Take) -> Result:
    take.each_view(partial(_extract, take))
    if take.runtime.is_main:
        for name, text in easymocap_files([replace(lens, distortion=np.zeros(5)) for lens in take.lenses]).items():
            write_text(take.shop.out / name, text)
    return {"frames": len(take.frames)}


def keypoints(take: Take) -> Result:
    found = take.each_view(lambda view: take.people(view, [take.span[0][view] + m for m in take.frames.values()]))
    performer = find_performer(take.lenses, found, take.times)
    seen = performer[..., 2].any(2)
    if not seen.any():
        raise UserError("No two cameras agree on a person. Check that the calibration is this rig's, with these names.")

    def write(view: int) -> None:
        lens = take.lenses[view]
        for frame, points in zip(take.frames, performer[:, view], strict=True):
            people = [{"personID": 0, "keypoints": points.round(3).tolist()}] * bool(points.any())
            if not (path := take.shop.out / "annots" / lens.name / f"{frame}.json").is_file():
                write_json(path, dict(zip(("width", "height"), lens.size or (), strict=True)) | {"annots": people})

    take.each_view(write)
    shares = {lens.name: float(share) for lens, share in zip(take.lenses, seen.mean(0), strict=True)}
    for name in (name for name, share in shares.items() if share < 0.5):
        take.runtime.say(f"{name} shows the performer in only {shares[name]:.0%} of the frames. Has it been moved?")
    return {"seen": shares}


def triangulated(take: Take) -> Result:
    projections, solved = np.stack([lens.projection for lens in take.lenses]), []
    for frame in list(take.frames)[take.runtime.rank :: take.runtime.ranks]:
        found = (read_detection(take.shop.out / "annots" / lens.name / f"{frame}.json") for lens in take.lenses)
        points = triangulate(projections, np.stack([d.points if d else np.zeros((25, 3)) for d in found], 1))
        solved.append(float((points[:, 3] > 0).mean()))
        write_json(
            take.shop.out / "keypoints3d" / f"{frame}.json", [{"id": 0, "keypoints3d": points.round(5).tolist()}]
        )
    share = float(np.mean(take.runtime.gather(solved)))
    take.runtime.say(f"{share:.0%} of the keypoints are triangulated; the others have confidence 0.")
    return {"solved": share}


def fit(take: Take) -> Result:
    points, started = take.keypoints3d(), time.monotonic()
    known = points[..., 3] > 0
    if not known[:, TRUNK].any(0).all():
        raise UserError("The shoulders and hips were never all triangulated, so no body can be fitted.")
    if not take.runtime.is_main:
        return {}
    found = fit_body(take.body, take.prior, points, torch.tensor(take.times))
    seconds, params = time.monotonic() - started, found.params
    up = axis_name(EasyMocap(take.shop.out).up)
    for index, frame in enumerate(take.frames):
        if known[index].sum() >= FEWEST_JOINTS:
            with atomic(take.shop.out / "smplx_params" / f"{frame}.npz") as path:
                np.savez(path, allow_pickle=False, **fit_arrays(params, index, up))
    error = 1000 * float((found.keypoints - points[..., :3]).norm(dim=2)[known].mean())
    take.runtime.say(f"The {params.model} body lies {error:.0f} mm from the keypoints; it took {seconds:.1f} s.")
    return {"error_mm": error, "least_bend": float(bends(params.body_pose.view(-1, 21, 3)).min().rad2deg())}
