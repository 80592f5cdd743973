"""What resuming needs, in safetensors and JSON. Data order and randomness follow from the step, so need no saving."""

import json
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor
from torch.optim import Optimizer

from mvh_models.config import check_format
from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic, remove, write_json
from mvh_models.io.tensors import read_tensors, write_tensors

FORMAT_VERSION = 1
KEPT = 2
PARTS = ("model", "ema", "optimizers")


@dataclass(frozen=True)
class State:
    step: int
    stage: str
    """The stage of the last step taken, to which the optimisers belong."""
    stage_ends: list[int]
    model: dict[str, Tensor]
    ema: dict[str, Tensor]
    optimizers: dict[str, Tensor]


def optimizer_tensors(optimizers: dict[str, Optimizer]) -> dict[str, Tensor]:
    return {
        f"{name}/{index}/{key}": tensor
        for name, optimizer in optimizers.items()
        for index, entries in optimizer.state_dict()["state"].items()
        for key, tensor in entries.items()
    }


def restore_optimizers(optimizers: dict[str, Optimizer], tensors: dict[str, Tensor]) -> None:
    for name, optimizer in optimizers.items():
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for path, tensor in tensors.items():
            owner, index, key = path.rsplit("/", 2)
            if owner == name:
                like = parameters[int(index)].detach()
                # The memory layout decides the order of sums, so it must be the parameter's again.
                laid_out = like.clone().copy_(tensor) if tensor.shape == like.shape else tensor
                state.setdefault(int(index), {})[key] = laid_out
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _saved(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-" + "[0-9]" * 9))


def save_state(folder: Path, state: State) -> None:
    """The new checkpoint is whole before an old one goes."""
    with atomic(folder / f"step-{state.step:09d}") as partial:
        partial.mkdir()
        for part in PARTS:
            write_tensors(partial / f"{part}.safetensors", getattr(state, part))
        position = {"step": state.step, "stage": state.stage, "stage_ends": state.stage_ends}
        write_json(partial / "state.json", {"format_version": FORMAT_VERSION, **position})
    for old in _saved(folder)[:-KEPT]:
        remove(old)


def load_state(folder: Path) -> State | None:
    """The newest checkpoint, if there is one."""
    if not (saved := _saved(folder)):
        return None
    newest = saved[-1]
    try:
        position = json.loads((newest / "state.json").read_bytes())
        version = position.pop("format_version")
        parts = {part: read_tensors(newest / f"{part}.safetensors") for part in PARTS}
    except (OSError, ValueError, KeyError, UserError) as error:
        raise UserError(f"{newest} is damaged: {error} Move it away to resume from the one before.") from error
    check_format(newest / "state.json", version, FORMAT_VERSION)
    return State(**(position | parts))
