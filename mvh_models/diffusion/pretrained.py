"""Loading published parts: from safetensors only, strictly, and frozen."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from safetensors import SafetensorError

from mvh_models.errors import UserError

diffusers.logging.set_verbosity_error()  # What they would warn of in loading is an error here.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
diffusers.logging.disable_progress_bar()


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, SafetensorError) as error:
        raise UserError(f"Cannot load {folder}: {' '.join(str(error).split())[:300]}") from error


def load_frozen(kind: Any, folder: Path) -> Any:
    with loading(folder):
        model, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    faults = {
        name: [key for key in report[f"{name}_keys"] if "position_ids" not in key] for name in ("missing", "unexpected")
    }
    if found := [f"{name} {', '.join(sorted(keys)[:3])}" for name, keys in faults.items() if keys]:
        raise UserError(f"{folder} does not hold a whole {kind.__name__}: {'; '.join(found)}. Download it again.")
    return model.to(dtype=torch.float32).requires_grad_(False).eval()
