"""`mvh doctor`."""

import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

from pydantic import Field

from mvh_models.cli.usage import list_settings
from mvh_models.config import BodySettings, Settings, build
from mvh_models.errors import UserError
from mvh_models.paths import cache_folder
from mvh_models.zoo.registry import FAMILIES

Finding = tuple[bool, str]
"""Whether all is well, and what was found or what to do."""


class DoctorSettings(Settings):
    body: BodySettings = BodySettings()
    gpus: tuple[Annotated[float, Field(ge=7, lt=20)], ...] = ()
    """Compile gsplat for GPUs that are not here, by compute capability: 8.0,9.0 for A100 and H100."""


def describe(typed: dict[str, str]) -> str:
    return list_settings(DoctorSettings)


def _devices() -> Finding:
    import torch

    from mvh_models.engine.machine import best_device, usable_cores
    from mvh_models.geometry.precision import is_good_at_bf16

    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    found = ", ".join(
        [*(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus), f"{usable_cores()} cores"]
    )
    found += f"; training uses {'bf16' if is_good_at_bf16(best_device()) else 'fp32'}"
    if not gpus and shutil.which("nvidia-smi"):
        return False, f"{found}. An NVIDIA driver is here but PyTorch sees no GPU: install a CUDA build to match it."
    return True, found


def _renderer() -> Finding:
    import torch

    from mvh_models.engine.machine import best_device
    from mvh_models.geometry.batch import to_device
    from mvh_models.geometry.camera import Camera, intrinsics
    from mvh_models.geometry.gaussians import Gaussians
    from mvh_models.render.gaussians import prepare_renderer, render_gaussians

    device, ones = best_device(), torch.ones(1, 4)
    name = prepare_renderer(device)
    blob = Gaussians(torch.tensor([[0.0, 0, 2]]), ones, ones[:, :3], ones[:, 0] / 2, ones[:, :3])
    camera = Camera(intrinsics(16, 8.5, 8.5), torch.eye(4), 16, 16)
    drawn = abs(float(render_gaussians(to_device(blob, device), to_device(camera, device)).alpha[8, 8]) - 0.5) < 1e-3
    return drawn, f"{name} on {device.type}" + ("" if drawn else " drew a test picture wrongly. Reinstall it.")


def _ahead_of_time(gpus: tuple[float, ...]) -> Finding:
    from mvh_models.render.gsplat_build import built

    return True, str(built([f"{capability:.1f}" for capability in gpus]))


def _bodies(models: str | None) -> Finding:
    from mvh_models.body.model import load_body, load_user_bodies

    bodies = {"open": load_body()} | (load_user_bodies(models) if models else {})
    found = ", ".join(f"{name} ({len(body.template)} vertices)" for name, body in bodies.items())
    return True, found + ("" if models else ". To pose real SMPL or SMPL-X fits, set body.models=DIR.")


def _checkpoints() -> Finding:
    from mvh_models.zoo.downloads import is_at_hand
    from mvh_models.zoo.folder import load

    bundled = [name for name, entry in FAMILIES.items() if entry.checkpoint()]
    lacking = [name for name in bundled if not is_at_hand(name)]
    found = ", ".join(load(name).settings.name for name in bundled if name not in lacking)
    return True, found + "".join(
        f". {name} downloads its backbone; for offline nodes: mvh download {name}" for name in lacking
    )


def _lpips() -> Finding:
    from mvh_models.metrics.lpips import SOURCE

    if SOURCE.is_cached():
        return True, f"{SOURCE.location} is cached"
    return False, "not cached yet. It downloads on first use; for offline nodes: mvh download lpips"


def _cache() -> Finding:
    folder = cache_folder()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free / 1e9
    return free > 2, f"{folder}, {free:.0f} GB free" + ("" if free > 2 else ". Free some, or set MVH_CACHE.")


def run(typed: dict[str, str]) -> int:
    settings = build(DoctorSettings, typed)
    print(f"mvh-models {version('mvh-models')}, Python {platform.python_version()}, PyTorch {version('torch')}")
    checks: dict[str, Callable[[], Finding]] = {
        "devices": _devices,
        **({"gsplat": lambda: _ahead_of_time(settings.gpus)} if settings.gpus else {}),
        "renderer": _renderer,
        "bodies": lambda: _bodies(settings.body.models),
        "checkpoints": _checkpoints,
        "lpips": _lpips,
        "cache": _cache,
    }
    status = 0
    for name, check in checks.items():
        try:
            well, text = check()
            mark = "ok" if well else "note"
        except UserError as error:
            mark, text, status = "error", str(error), 2
        print(f"{mark:<6}{name:<13}{text}", flush=True)
    return status
