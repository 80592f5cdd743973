"""Finding the captures under a folder."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mvh_models.config import Axis, SourceSettings
from mvh_models.data.capture import Capture, Place, ReadOptions, list_names
from mvh_models.data.layouts.easymocap import EasyMocap
from mvh_models.data.layouts.humman import HuMMan
from mvh_models.data.layouts.mvhumannet import MVHumanNet
from mvh_models.data.layouts.mvhumannet_pp import MVHumanNetPP
from mvh_models.data.layouts.thuman import RenderedTHuman
from mvh_models.data.layouts.zju_mocap import ZJUMoCap
from mvh_models.data.persons import read_persons
from mvh_models.errors import UserError

LAYOUTS: tuple[type[Capture], ...] = (EasyMocap, MVHumanNetPP, MVHumanNet, ZJUMoCap, HuMMan, RenderedTHuman)
MAX_LEVELS = 4
SIDE_TREES = ("absdepth", "normal", "depth", "mask", "masks", "parm", "textual_description", "__MACOSX")


def _find(folder: Path, options: ReadOptions, levels: int) -> Iterator[Capture]:
    if layout := next((layout for layout in LAYOUTS if layout.recognises(folder)), None):
        yield layout(folder, options)
        return
    for name in list_names(folder) if levels else ():
        if name not in SIDE_TREES and (folder / name).is_dir():
            yield from _find(folder / name, options, levels - 1)


def _place(given: str | Path | None) -> Place:
    return "none" if given == "none" else Path(given).expanduser().resolve() if given else None


def _require_given_parts(captures: list[Capture], options: ReadOptions) -> None:
    for part, attribute, content in (
        ("depth", "depth_folder", "hold ID/depths/CAMERA/*.exr"),
        ("normals", "normals_folder", "hold ID/normal/CAMERA/*.jpg"),
        ("captions", "caption", "be a JSON file from outfit to text, or a folder of them"),
    ):
        if isinstance(given := getattr(options, part), Path) and not any(getattr(c, attribute) for c in captures):
            raise UserError(f"data.{part}={given} has no {part} for these outfits. It should {content}.")


def open_captures(
    root: str | Path,
    depth: str | Path | None = None,
    up: Axis | None = None,
    persons: str | Path | None = None,
    normals: str | Path | None = None,
    captions: str | Path | None = None,
) -> list[Capture]:
    """One capture, or all those under a folder, in any supported layout and in the order of their paths.

    `depth`, `normals` and `captions` name those parts of MVHumanNet where they are not beside the outfits, and "none"
    leaves one unread. `up` overrides the world's up axis. `persons` is a CSV file of outfit and person.
    """
    folder = Path(root).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{root} is not a folder. Give a capture or a folder of captures.")
    options = ReadOptions(_place(depth), up, _place(normals), _place(captions))
    captures = list(_find(folder, options, MAX_LEVELS))
    if not captures:
        raise UserError(
            f"No capture was found in {root}. A rig of your own needs images/CAMERA/, intri.yml and extri.yml. "
            "MVHumanNet, MVHumanNet++, HuMMan, ZJU-MoCap and rendered THuman2.0 are read as released, once unpacked."
        )
    _require_given_parts(captures, options)
    counts = Counter(capture.name for capture in captures)
    for capture in captures:
        if counts[capture.name] > 1:
            capture.name = capture.folder.relative_to(folder).as_posix()
    wearers = read_persons(Path(persons).expanduser(), [capture.name for capture in captures]) if persons else {}
    for capture in captures:
        if capture.name in wearers:
            capture.person = wearers[capture.name]
    return captures


def open_source(data: SourceSettings) -> list[Capture]:
    assert data.root is not None
    return open_captures(data.root, data.depth, data.up, data.persons, data.normals, data.captions)
