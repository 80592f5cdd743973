"""`mvh depth`."""

from pathlib import Path

from mvh_models.annotate.settings import DepthSettings
from mvh_models.cli.usage import list_settings
from mvh_models.config import BodySettings, Count, Folder, Settings, SourceSettings, build
from mvh_models.errors import UserError


class CommandSettings(Settings):
    data: SourceSettings = SourceSettings()
    out: Folder = "outputs/absdepth"
    """Receives OUTFIT/depths/CAMERA/FRAME.exr. Files that are there are kept."""
    every: Count = 1
    """Label every so many frames."""
    surfels: DepthSettings = DepthSettings()
    body: BodySettings = BodySettings()


def describe(typed: dict[str, str]) -> str:
    return list_settings(CommandSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(CommandSettings, typed)
    if settings.data.root is None:
        raise UserError("Name the captures to label with data.root=DIR.")

    from mvh_models.annotate.depth import label_depth
    from mvh_models.data.discovery import open_source
    from mvh_models.data.layouts.labelled import Labelled
    from mvh_models.engine.runtime import start_runtime

    captures = open_source(settings.data)
    if other := next((capture for capture in captures if not isinstance(capture, Labelled)), None):
        raise UserError(f"{other.folder} is in a layout that reads no such depth. MVHumanNet's and EasyMocap's do.")
    if len({capture.folder.name for capture in captures}) < len(captures):
        raise UserError("Two captures have folders of one name, and would share their depth. Label them apart.")
    frames = [
        (c, frame, Path(settings.out, c.folder.name, "depths"))
        for c in captures
        for frame in c.frames[:: settings.every]
    ]
    with start_runtime("fp32", patient=True) as runtime:
        if len(label_depth(runtime, frames, settings.surfels, settings.body)) == len(frames):
            raise UserError("No frame could be labelled.")
        runtime.say(f"Train on them with data.depth={settings.out}")
    return 0
