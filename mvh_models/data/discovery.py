"""Finding the captures under a folder."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from mvh_models.config import Axis
from mvh_models.data.capture import Capture, list_names
from mvh_models.data.easymocap import EasyMocap
from mvh_models.data.mvhumannet_pp import MVHumanNetPP
from mvh_models.errors import UserError

MAX_LEVELS = 4
SIDE_TREES = ("absdepth", "normal", "__MACOSX")


def _capture_folders(folder: Path, levels: int) -> Iterator[Path]:
    if MVHumanNetPP.recognises(folder) or EasyMocap.recognises(folder):
        yield folder
        return
    for name in list_names(folder) if levels else ():
        if name not in SIDE_TREES:
            yield from _capture_folders(folder / name, levels - 1)


def open_captures(root: str | Path, depth: str | Path | None = None, up: Axis | None = None) -> list[Capture]:
    """One capture, or all those under a folder, in any supported layout and in the order of their paths.

    `depth` is the depth tree of MVHumanNet++ where it is not beside `main_data`, or "none" to leave depth unread.
    `up` overrides the world's up axis.
    """
    folder = Path(root).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{root} is not a folder. Give a capture or a folder of captures.")
    tree = None if depth is None or depth == "none" else Path(depth).expanduser()
    axis = None if up is None else torch.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)
    captures: list[Capture] = [
        EasyMocap(path, axis) if EasyMocap.recognises(path) else MVHumanNetPP(path, axis, tree)
        for path in _capture_folders(folder, MAX_LEVELS)
    ]
    if not captures:
        raise UserError(
            f"No capture was found in {root}. A capture has images/CAMERA/ and either cameras/CAMERA/camera.npz "
            "(MVHumanNet++) or intri.yml and extri.yml (EasyMocap). Archives must be unpacked first."
        )
    if tree and not any(capture.depth_folder for capture in captures):
        raise UserError(f"data.depth={depth} has no depth for these outfits. It should hold ID/depths/CAMERA/*.exr.")
    counts = Counter(capture.name for capture in captures)
    for capture in captures:
        if counts[capture.name] > 1:
            capture.name = capture.folder.relative_to(folder).as_posix()
        if depth == "none":
            capture.depth_folder = None
    return captures
