"""The families by name. Nothing heavy is imported until a family is built."""

import difflib
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mvh_models.config import ModelSettings, Request, read_yaml
from mvh_models.errors import UserError
from mvh_models.paths import bundled

if TYPE_CHECKING:
    from mvh_models.family import Family


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    family: str
    settings: str
    request: str

    def _resolve(self, target: str) -> Any:
        return resolve_name(f"mvh_models.families.{self.name}.{target}")

    def settings_type(self) -> type[ModelSettings]:
        return self._resolve(self.settings)

    def request_type(self) -> type[Request]:
        return self._resolve(self.request)

    def presets(self) -> dict[str, Any]:
        return read_yaml(bundled("configs") / "model" / f"{self.name}.yaml")


FAMILIES = {
    entry.name: entry
    for entry in [
        Entry(
            "eva_gaussian",
            "3D Gaussians of a person from two to four calibrated, masked views, in one forward pass.",
            "family:EvaGaussian",
            "settings:EvaSettings",
            "settings:EvaRequest",
        ),
    ]
}


def find_family(name: str) -> Entry:
    if name not in FAMILIES:
        close = difflib.get_close_matches(name.lower(), FAMILIES, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(FAMILIES)}."
        raise UserError(f"There is no model={name}. {hint}")
    return FAMILIES[name]


def build_family(settings: ModelSettings) -> "Family":
    """With fresh random weights. Convolutions are channels-last, which both oneDNN and cuDNN prefer."""
    import torch

    entry = find_family(settings.name)
    family = entry._resolve(entry.family)(settings)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in family.parameters():
        parameter.data = parameter.data.to(memory_format=layouts.get(parameter.ndim, torch.preserve_format))
    return family
