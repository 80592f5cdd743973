"""Depth maps from surfels that are fitted to each frame."""

from collections.abc import Sequence
from pathlib import Path

from mvh_models.annotate.settings import DepthSettings
from mvh_models.config import BodySettings
from mvh_models.data.capture import Capture
from mvh_models.engine.runtime import Runtime
from mvh_models.errors import DataError
from mvh_models.families.surfels.dataset import Subject
from mvh_models.families.surfels.family import SurfelFit
from mvh_models.io.atomic import atomic
from mvh_models.io.images import write_depth
from mvh_models.io.progress import progress


def label_depth(
    runtime: Runtime, frames: Sequence[tuple[Capture, str, Path]], settings: DepthSettings, body: BodySettings
) -> list[str]:
    """Write `CAMERA/FRAME.exr` under each frame's folder, unless they are there. Returns why frames were skipped."""
    model, skipped = settings.model(), []
    fitted: dict[Path, SurfelFit] = {}
    for capture, frame, folder in progress(runtime.share(frames), "depth", disable=not runtime.is_main):
        previous, fitted = fitted.get(capture.folder), {}
        paths = {name: folder / name / f"{frame}.exr" for name in capture.cameras if capture.mask_file(frame, name)}
        if paths and all(path.is_file() for path in paths.values()):
            continue
        surfels = previous or SurfelFit(model).to(runtime.device)
        surfels.body = body
        try:
            subject = Subject(capture, frame, capture.cameras, model)
            surfels.prepare()
            surfels.fit(subject, -(-settings.steps // 2) if previous else settings.steps)
        except DataError as error:
            skipped.append(str(error))
            continue
        if settings.start == "previous":
            fitted = {capture.folder: surfels}
        for name, view in subject.views.items():
            if not paths[name].is_file():
                with atomic(paths[name]) as path:
                    write_depth(path, surfels.draw(view)[1].cpu().numpy())
    skipped = runtime.gather(skipped)
    if skipped:
        runtime.say(f"{len(skipped)} of {len(frames)} frames got no depth. The first: {skipped[0]}")
    return skipped
