"""The pickles of StyleGAN2-ADA and StyleGAN-Human. They carry their networks' source code, which is never run."""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mvh_models.config import build
from mvh_models.errors import UserError
from mvh_models.families.stylegan2.settings import StyleGANSettings
from mvh_models.io.state_dicts import renamed

RULES = {
    r"resample_filter$|w_avg$": None,
    r"mapping\.fc(\d+)": r"mapping.layers.\1",
    r"synthesis\.b4\.const": "const",
    r"synthesis\.": "levels.",
    r"^discriminator\.b\d+\.fromrgb": "discriminator.fromrgb",
    r"^discriminator\.b4\.": "discriminator.",
    r"^discriminator\.b(\d+)": r"discriminator.levels.b\1",
}


class _Record:
    """Takes the place of any class or function, and only keeps what it is given."""

    arguments: tuple = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_KNOWN = {
    "collections.OrderedDict": OrderedDict,
    "dnnlib.util.EasyDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.storage._load_from_bytes": lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=True),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("dnnlib.tflib"):
            raise pickle.UnpicklingError("it is from TensorFlow; convert it with StyleGAN2-ADA's legacy.py")
        return _KNOWN.get(f"{module}.{name}", type(name, (_Record,), {}))


def _state(module: _Record) -> dict[str, Any]:
    return module.state or module.arguments[0]["state"]


def _tensors(module: _Record, prefix: str) -> dict[str, Tensor]:
    state = _state(module)
    own = {prefix + name: value for name, value in (state["_parameters"] | state["_buffers"]).items()}
    for name, child in state["_modules"].items():
        own |= _tensors(child, f"{prefix}{name}.") if child else {}
    return {name: value for name, value in own.items() if isinstance(value, Tensor)}


def _settings(generator: _Record, tensors: dict[str, Tensor], name: str) -> StyleGANSettings:
    state = _state(generator)
    if state["c_dim"] or state["img_channels"] != 3:
        raise pickle.UnpicklingError("only RGB models without labels can be imported")
    size, const = state["img_resolution"], tensors["generator.const"]
    layer = _state(_state(_state(state["_modules"]["synthesis"])["_modules"]["b4"])["_modules"]["conv1"])
    net = {
        "size": size,
        "shape": "square" if const.shape[2] == 4 else "tall",
        "latent": state["w_dim"],
        "mapping": sum(key.startswith("generator.mapping.layers.") for key in tensors) // 2,
        "channels": size * len(tensors[f"generator.levels.b{size}.conv1.bias"]),
        "most_channels": len(const),
        "cameras": False,
        "clamp": layer["conv_clamp"],
    }
    r1 = 0.0002 * size**2 / 32
    recipe = {"imported": name, "r1": r1, "rate": 0.002}
    return build(StyleGANSettings, recipe | {f"net.{key}": value for key, value in net.items()})


def read_pickle(path: Path) -> tuple[StyleGANSettings, dict[str, Tensor]]:
    """The averaged generator and the discriminator."""
    try:
        with path.open("rb") as stream:
            content = _Unpickler(stream).load()
        found = _tensors(content["G_ema"], "generator.") | _tensors(content["D"], "discriminator.")
        tensors = renamed(found, RULES) | {"augmentation": torch.zeros(()), "path_mean": torch.zeros(())}
        return _settings(content["G_ema"], tensors, path.name), tensors
    except Exception as error:  # A damaged pickle can raise nearly anything.
        reason = error if isinstance(error, pickle.UnpicklingError) else repr(error)
        raise UserError(f"Cannot read {path} as a StyleGAN2-ADA or StyleGAN-Human pickle: {reason}.") from error
