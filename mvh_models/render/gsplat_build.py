"""Compiling gsplat's kernels once, into the cache, from where any node loads them without a compiler."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock

from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic
from mvh_models.paths import cache_folder

MODULE = "gsplat_cuda"
SUFFIX = ".pyd" if os.name == "nt" else ".so"


def _require_tools() -> None:
    from torch.utils.cpp_extension import _find_cuda_home

    home = _find_cuda_home()
    if not (home and (shutil.which("nvcc", path=Path(home, "bin")) or shutil.which("nvcc"))):
        raise UserError(
            f"gsplat needs the CUDA compiler nvcc, which was not found. Install CUDA Toolkit {torch.version.cuda} from "
            "https://developer.nvidia.com/cuda-toolkit-archive (on a cluster, `module load cuda`) and set CUDA_HOME."
        )
    if not shutil.which(os.environ.get("CXX", "cl" if os.name == "nt" else "c++").split()[0]):
        raise UserError(
            "gsplat needs a C++ compiler, which was not found. Install g++ (`apt install build-essential`)."
        )
    if torch.version.cuda is None:
        raise UserError(
            "gsplat needs a CUDA build of PyTorch, and this one is for the CPU. Install one from pytorch.org."
        )


def _compile(capabilities: Collection[str], library: Path) -> None:
    _require_tools()
    print(
        f"Compiling gsplat for compute capability {', '.join(capabilities)}. It takes minutes, once.", file=sys.stderr
    )
    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            "TORCH_CUDA_ARCH_LIST": ";".join(capabilities),
            "TORCH_EXTENSIONS_DIR": scratch,
            # The build runs `ninja` by name, which an environment that is not activated does not have on its path.
            "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")]),
        }
        command = [sys.executable, "-P", "-c", "import gsplat.cuda._backend"]
        errors = subprocess.run(command, env=os.environ | environment, capture_output=True, errors="replace").stderr
        if not (made := Path(scratch, MODULE, MODULE + SUFFIX)).is_file():
            faults = "\n".join(dict.fromkeys(re.findall(r".{0,200}(?:error:|Killed).*", errors))) or errors[-1500:]
            raise UserError(
                f"gsplat did not build. Check that CUDA_HOME names a whole CUDA Toolkit {torch.version.cuda}, like "
                f"PyTorch's; if memory ran out, set MAX_JOBS=2. The compiler said:\n{faults[:1500]}"
            )
        with atomic(library) as partial:
            shutil.copyfile(made, partial)


def built(capabilities: Collection[str]) -> Path:
    """Kernels for GPUs of these compute capabilities, such as 9.0. Of several processes, one compiles them."""
    release = f"{version('gsplat')}-torch{torch.__version__}-{sysconfig.get_config_var('SOABI')}"
    folder = cache_folder() / "gsplat" / release

    def found() -> Path | None:
        libraries = sorted(folder.glob(f"[0-9]*{SUFFIX}"))
        return next((path for path in libraries if set(capabilities) <= set(path.stem.split("+"))), None)

    if library := found():
        return library
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (library := found()):
            _compile(capabilities, library := folder / ("+".join(sorted(set(capabilities))) + SUFFIX))
    return library


@cache
def load() -> None:
    """Give gsplat the kernels for this machine's GPUs, unless its wheel came with its own."""
    if importlib.util.find_spec("gsplat.csrc") is not None:
        return
    gpus = range(torch.cuda.device_count())
    try:
        library = built({"{}.{}".format(*torch.cuda.get_device_capability(index)) for index in gpus})
    except UserError as error:
        raise UserError(f"{error} To run on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing.") from None
    spec = importlib.util.spec_from_file_location(MODULE, library)
    assert spec and spec.loader
    spec.loader.exec_module(kernels := importlib.util.module_from_spec(spec))
    sys.modules["gsplat.csrc"] = kernels
