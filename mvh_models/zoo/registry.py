"""The families by name. Nothing heavy is imported until a family is built."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mvh_models.config import ModelSettings, Request, read_yaml
from mvh_models.errors import UserError
from mvh_models.paths import bundled

if TYPE_CHECKING:
    from mvh_models.family import Family

GROUP = "mvh_models.families"


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    family: str
    settings: str
    request: str
    """Like `family` and `settings`, a `module:Class` below the family's package, or `:Class` in it."""
    package: str | None = None
    """For a family from elsewhere: its package, which also holds `presets.yaml` and perhaps `checkpoint/`."""
    foreign: tuple[str, str] | None = None
    """A suffix of another project's files that `checkpoint=` takes, and the `module:function` that reads them."""

    def _resolve(self, target: str) -> Any:
        package = self.package or f"mvh_models.families.{self.name}"
        return resolve_name(package + "." * (not target.startswith(":")) + target)

    def _path(self, built_in: Path, in_package: str) -> Path:
        return Path(str(files(self.package)), in_package) if self.package else built_in

    def settings_type(self) -> type[ModelSettings]:
        return self._resolve(self.settings)

    def request_type(self) -> type[Request]:
        return self._resolve(self.request)

    def read_foreign(self, path: Path) -> tuple[ModelSettings, dict[str, Any]]:
        assert self.foreign is not None
        return self._resolve(self.foreign[1])(path)

    def presets(self) -> dict[str, Any]:
        return read_yaml(self._path(bundled("configs") / "model" / f"{self.name}.yaml", "presets.yaml"))

    def checkpoint(self) -> Path | None:
        """The bundled model folder, if there is one."""
        folder = self._path(bundled("checkpoints") / self.name, "checkpoint")
        return folder if folder.is_dir() else None


class Families(Mapping[str, Entry]):
    """The built-in families, then those of other packages, each imported only when it is looked up."""

    def __init__(self, built_in: list[Entry]) -> None:
        self._built_in = {entry.name: entry for entry in built_in}

    @cached_property
    def _all(self) -> dict[str, Entry | EntryPoint]:
        others = {point.name: point for point in entry_points(group=GROUP) if point.name not in self._built_in}
        return {**self._built_in, **others}

    def __getitem__(self, name: str) -> Entry:
        if isinstance(found := self._all[name], Entry):
            return found
        remedy = "Repair or uninstall the package that provides it."
        try:
            entry = found.load()
        except Exception as error:  # Another package's import can raise anything.
            raise UserError(f"model={name} cannot be loaded from {found.value} ({error!r}). {remedy}") from error
        if not isinstance(entry, Entry) or entry.name != name or not entry.package:
            raise UserError(f"{found.value} is not an Entry with the name {name} and a package. {remedy}")
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._all

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


FAMILIES = Families(
    [
        Entry(
            "eva_gaussian",
            "3D Gaussians of a person from two to four calibrated, masked views, in one forward pass.",
            "family:EvaGaussian",
            "settings:EvaSettings",
            "settings:EvaRequest",
        ),
        Entry(
            "lara",
            "Surfels and a mesh of a person from four calibrated, masked views around them.",
            "family:LaRa",
            "settings:LaRaSettings",
            "settings:LaRaRequest",
        ),
        Entry(
            "dust3r",
            "Points, depth and cameras from two or more uncalibrated photos.",
            "family:DUSt3R",
            "settings:DUSt3RSettings",
            "settings:DUSt3RRequest",
        ),
        Entry(
            "pose_diffusion",
            "A picture of a person from a sentence and an SMPL pose.",
            "family:PoseDiffusion",
            "settings:PoseSettings",
            "settings:PoseRequest",
        ),
        Entry(
            "mvdream",
            "Four views of one person from a sentence, a picture, or both.",
            "family:MVDream",
            "settings:MVDreamSettings",
            "settings:MVDreamRequest",
        ),
        Entry(
            "stylegan2",
            "Pictures of new people, from any side.",
            "family:StyleGAN2",
            "settings:StyleGANSettings",
            "settings:StyleGANRequest",
            foreign=(".pkl", "published:read_pickle"),
        ),
        Entry(
            "get3d",
            "Textured meshes of new people.",
            "family:GET3D",
            "settings:GET3DSettings",
            "settings:GET3DRequest",
        ),
        Entry(
            "texture_gan",
            "New textures for the body, in any pose.",
            "family:TextureGAN",
            "settings:TextureSettings",
            "settings:TextureRequest",
        ),
        Entry(
            "cyclegan",
            "Renders of a textured body, made to look like captures.",
            "family:CycleGAN",
            "settings:CycleSettings",
            "settings:CycleRequest",
        ),
        Entry(
            "dspp",
            "Plausible body shapes and poses, and the pose prior of `mvh annotate`.",
            "family:DSPP",
            "settings:DSPPSettings",
            "settings:DSPPRequest",
        ),
        Entry(
            "surfels",
            "Surfels and depth of one frame, fitted to all its views.",
            "family:SurfelFit",
            "settings:SurfelSettings",
            "settings:SurfelRequest",
        ),
        Entry(
            "landmarks",
            "Dense landmarks of a person in a picture, each with its uncertainty.",
            "family:Landmarks",
            "settings:LandmarkSettings",
            "settings:LandmarkRequest",
        ),
        Entry(
            "detector",
            "Boxes around people in any pose.",
            "family:Detector",
            "settings:DetectorSettings",
            "settings:DetectorRequest",
        ),
        Entry(
            "ibrnet",
            "New views of a person from a few calibrated views, by blending their colours along rays.",
            "family:IBRNet",
            "settings:IBRNetSettings",
            "settings:IBRNetRequest",
        ),
        Entry(
            "gpnerf",
            "New views of a person from a few calibrated views and a body fit.",
            "family:GPNeRF",
            "settings:GPNeRFSettings",
            "settings:GPNeRFRequest",
        ),
        Entry(
            "animatable_gaussians",
            "An avatar of one outfit, which any motion can drive.",
            "family:AnimatableGaussians",
            "settings:AvatarSettings",
            "settings:AvatarRequest",
        ),
        Entry(
            "ctr_gcn",
            "The action in a sequence of 2D or 3D skeletons.",
            "family:CTRGCN",
            "settings:CTRGCNSettings",
            "settings:CTRGCNRequest",
        ),
        Entry(
            "infogcn",
            "The same, with attention between joints and an information bottleneck.",
            "family:InfoGCN",
            "settings:InfoGCNSettings",
            "settings:InfoGCNRequest",
        ),
        Entry(
            "fr_head",
            "The same, with CTR-GCN trained to tell similar actions apart.",
            "family:FRHead",
            "settings:FRHeadSettings",
            "settings:FRHeadRequest",
        ),
    ]
)


def find_family(name: str) -> Entry:
    if name not in FAMILIES:
        close = difflib.get_close_matches(name.lower(), FAMILIES, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(FAMILIES)}."
        raise UserError(f"There is no model={name}. {hint}")
    return FAMILIES[name]


def build_family(settings: ModelSettings) -> "Family":
    """With fresh random weights."""
    import torch

    from mvh_models.nn.convolution import quickened

    entry = find_family(settings.name)
    family = quickened(entry._resolve(entry.family)(settings))
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in family.parameters() if family.channels_last else ():
        parameter.data = parameter.data.to(memory_format=layouts.get(parameter.ndim, torch.preserve_format))
    return family
