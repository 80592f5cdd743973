"""Rendering through gsplat, which compiles itself on first use."""

import importlib
import importlib.util
import os
import shutil
import sysconfig
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.errors import UserError
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.surfels import Surfels
from mvh_models.paths import cache_folder


def missing_tools() -> str | None:
    """What stops gsplat from being built and how to get it, or None if nothing does."""
    from torch.utils.cpp_extension import _find_cuda_home

    if importlib.util.find_spec("gsplat.csrc") is not None:  # A prebuilt wheel.
        return None
    home = _find_cuda_home()
    if not (home and (shutil.which("nvcc", path=Path(home, "bin")) or shutil.which("nvcc"))):
        return (
            f"gsplat needs the CUDA compiler nvcc, which was not found. Install CUDA Toolkit {torch.version.cuda} from "
            "https://developer.nvidia.com/cuda-toolkit-archive (on a cluster, `module load cuda`) and set CUDA_HOME."
        )
    if not shutil.which(os.environ.get("CXX", "cl" if os.name == "nt" else "c++").split()[0]):
        return "gsplat needs a C++ compiler, which was not found. Install g++ (`apt install build-essential`)."
    return None


@cache
def load() -> None:
    """Build gsplat if need be. Processes take turns, because its loader deletes the build's own lock."""
    if problem := missing_tools():
        raise UserError(f"{problem} To run on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing.")
    # The build runs `ninja` by name, which an environment that is not activated does not have on its path.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "gsplat.lock"):
        try:
            importlib.import_module("gsplat.cuda._backend")
        except (RuntimeError, ImportError) as error:
            raise UserError(
                f"gsplat did not build. Check that nvcc is CUDA {torch.version.cuda}, like PyTorch. "
                f"The compiler's last words:\n{str(error)[-1500:]}"
            ) from error


def splat(gaussians: Gaussians, camera: Camera) -> tuple[Tensor, Tensor]:
    """(scenes, h, w, channels + 1) with weighted depth last, and (scenes, h, w) alpha."""
    load()
    from gsplat import rasterization

    image, alpha, _ = rasterization(
        means=gaussians.means,
        quats=gaussians.rotations,
        scales=gaussians.scales,
        opacities=gaussians.opacities,
        colors=gaussians.colours,
        viewmats=camera.world_to_camera[:, None],
        Ks=camera.K[:, None],
        width=camera.width,
        height=camera.height,
        packed=False,
        render_mode="RGB+D",
    )
    return image[:, 0], alpha[:, 0, ..., 0]


def splat_surfels(surfels: Surfels, channels: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """(views, h, w, channels + 1) with the centres' weighted depth last, and (views, h, w) alpha."""
    load()
    from gsplat import rasterization_2dgs

    channels = torch.cat([channels, camera.project(surfels.means)[1][..., None]], -1)
    count = channels.shape[-1]
    image, alpha, *_ = rasterization_2dgs(
        means=surfels.means,
        quats=surfels.rotations,
        scales=pad(surfels.scales, (0, 1), value=1),
        opacities=surfels.opacities,
        # gsplat would pad to a power of two with uninitialised memory, whose NaNs reach the gradients.
        colors=pad(channels, (0, (1 << (count - 1).bit_length()) - count)),
        viewmats=camera.world_to_camera,
        Ks=camera.K,
        width=camera.width,
        height=camera.height,
    )
    return image[..., :count], alpha[..., 0]
