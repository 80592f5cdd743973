"""Named tensors in safetensors files."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    path.write_bytes(save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot read {path} ({error}). Restore it from a copy.") from error


def cached_features(path: Path, make: Callable[[], Tensor]) -> Tensor:
    """Made anew where the file is missing or damaged."""
    with suppress(UserError):
        return read_tensors(path)["features"]
    features = make()
    with atomic(path, durable=False) as partial:
        write_tensors(partial, {"features": features})
    return features
