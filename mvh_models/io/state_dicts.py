"""Published weights: reading their pickles without running code from them, and loading them strictly."""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic, remove_partials
from mvh_models.paths import cache_folder

WRAPPERS = ("state_dict", "model")
MOST_KEYS = 5


class _Inert:
    """Stands in for whatever else a trainer pickled beside the weights, such as its arguments and callbacks."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _unpickle(path: Path) -> Any:
    zipped = zipfile.is_zipfile(path)
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
    with torch.serialization.safe_globals([(_Inert, name) for name in foreign]):
        return torch.load(path, "cpu", weights_only=True, mmap=zipped)


def read_state_dict(path: Path, entry: str | None = None) -> dict[str, Tensor]:
    """The tensors of a .pt, .pth or .ckpt file: those under `entry`, else `state_dict`, `model` or the top level."""
    try:
        content = _unpickle(path)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UserError(
            f"Cannot read {path} as plain tensors ({type(error).__name__}), and code in it is never run. "
            "Restore it from its source, or use a safetensors version."
        ) from error
    top = content if isinstance(content, Mapping) else {}
    entry = entry or next((name for name in WRAPPERS if isinstance(top.get(name), Mapping)), None)
    chosen = top.get(entry) if entry else top
    items = chosen.items() if isinstance(chosen, Mapping) else ()
    if not (tensors := {str(key): value.detach() for key, value in items if isinstance(value, Tensor)}):
        place = f"under {entry}" if entry else "at its top level"
        raise UserError(f"{path} has no tensors {place}. Its entries are: {_some(list(map(str, top))) or 'none'}.")
    return tensors


def _unshared(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Safetensors refuses tied weights, so each name after the first gets a copy."""
    first = {tensor.untyped_storage().data_ptr(): key for key, tensor in reversed(list(tensors.items()))}
    owners = set(first.values())
    return {key: (tensor if key in owners else tensor.clone()).contiguous() for key, tensor in tensors.items()}


def conversion_folder(path: Path, entry: str | None = None) -> Path:
    """In the cache; another one once the file changes."""
    status = path.stat()
    identity = hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns, entry)).encode()).hexdigest()
    return cache_folder() / "converted" / identity[:16]


def as_safetensors(path: Path, entry: str | None = None) -> Path:
    """The file itself if it is safetensors; otherwise its conversion, made once and kept in the cache."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Name a .safetensors, .pt, .pth or .ckpt file.")
    if path.suffix == ".safetensors":
        return path
    target = conversion_folder(path, entry) / f"{path.stem}.safetensors"
    if target.is_file():
        return target
    with FileLock(target.parent / "lock"):
        if not target.is_file():
            remove_partials(target.parent)
            try:
                with atomic(target) as partial:
                    save_file(_unshared(read_state_dict(path, entry)), partial)
            except SafetensorError as error:
                raise UserError(f"Cannot write {target} ({error}). Free some space, or set MVH_CACHE.") from error
    return target


def renamed(tensors: Mapping[str, Tensor], rules: Mapping[str, str | None]) -> dict[str, Tensor]:
    """Each pattern in turn is replaced in every name; a replacement of None drops the tensors that match."""
    for pattern, new in rules.items():
        kept = {key: tensor for key, tensor in tensors.items() if new is not None or not re.search(pattern, key)}
        tensors = {re.sub(pattern, new or "", key): tensor for key, tensor in kept.items()}
    return dict(tensors)


def _some(keys: Sequence[str]) -> str:
    return ", ".join(keys[:MOST_KEYS]) + (f" and {len(keys) - MOST_KEYS} more" if len(keys) > MOST_KEYS else "")


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], origin: Path | str) -> None:
    """A missing, left-over, misshapen or non-finite tensor is an error that names it and `origin`."""
    if broken := [key for key, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise UserError(f"{origin} has non-finite values in {_some(broken)}. Restore it from a copy.")
    try:
        missing, left_over = module.load_state_dict(tensors, strict=False)
        faults = [f"{kind} {_some(keys)}" for kind, keys in (("missing", missing), ("left over", left_over)) if keys]
    except RuntimeError as error:
        faults = [" ".join(str(error).split())[:400].rstrip(".")]
    if faults:
        raise UserError(f"{origin} does not fit the model: {'; '.join(faults)}. Use the weights made for its settings.")
