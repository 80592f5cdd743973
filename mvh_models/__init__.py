"""A model zoo and training framework for reconstructing and generating humans."""

from importlib import import_module
from typing import Any

from mvh_models.errors import DataError, UserError

# Imported on first use, so that `mvh --help` does not wait for PyTorch.
_HOMES = {
    "open_captures": "data.discovery",
    "load": "zoo.folder",
    "load_body": "body.model",
    "BodyParams": "body.model",
    "Camera": "geometry.camera",
    "Gaussians": "geometry.gaussians",
    "render_gaussians": "render.gaussians",
    "read_gaussians": "io.ply",
    "Surfels": "geometry.surfels",
    "render_surfels": "render.surfels",
    "read_surfels": "io.ply",
    "write_gaussians": "io.ply",
}
__all__ = ["DataError", "UserError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
