"""Optimisers and learning-rate schedules."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from mvh_models.geometry.precision import is_good_at_bf16
from mvh_models.io.pretrained import PretrainedSettings


def warm_then_decay(progress: float, warmup: float = 0.02) -> float:
    """A linear rise, then a linear fall to zero."""
    return min(progress / warmup, (1 - progress) / (1 - warmup))


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with Jordan et al.'s coefficients, on a stack of wide matrices."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if is_good_at_bf16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(AdamW):
    """Orthogonalised momentum for weight matrices and convolutions, and AdamW for the rest.

    Updates are scaled to the size of AdamW's, so one rate serves both. PyTorch's own Muon takes no convolutions.
    """

    SMALLEST = 8

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float, eps: float = 1e-8, beta: float = 0.9
    ) -> None:
        groups: list[dict[str, Any]] = [{"params": [], "weight_decay": 0}, {"params": []}]
        for parameter in parameters:
            groups[parameter.ndim > 1 and min(parameter.flatten(1).shape) >= self.SMALLEST]["params"].append(parameter)
        super().__init__(groups, lr=lr, betas=(beta, 0.99), eps=eps, weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        by_shape: dict[tuple[int, int], list[Tensor]] = {}
        for parameter in group["params"]:
            if parameter.grad is not None:
                if not self.state[parameter]:  # AdamW expects a step in every state that it loads.
                    self.state[parameter].update(
                        step=torch.zeros((), device="cpu"), momentum=torch.zeros_like(parameter)
                    )
                by_shape.setdefault((len(parameter), parameter.numel() // len(parameter)), []).append(parameter)
        for (rows, columns), parameters in by_shape.items():
            gradients: list[Any] = [parameter.grad for parameter in parameters]
            momenta = [self.state[parameter]["momentum"] for parameter in parameters]
            torch._foreach_lerp_(momenta, gradients, 1 - group["betas"][0])
            stacked = torch.stack([u.flatten(1) for u in torch._foreach_lerp(gradients, momenta, group["betas"][0])])
            updates = _orthogonalised(stacked.mT).mT if rows > columns else _orthogonalised(stacked)
            if group["weight_decay"]:
                torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            shaped = [u.view_as(p) for u, p in zip(updates.to(stacked).contiguous(), parameters, strict=True)]
            torch._foreach_sub_(parameters, shaped, alpha=group["lr"] * 0.2 * max(rows, columns) ** 0.5)
            for parameter in parameters:
                parameter.grad = None  # So that AdamW passes over it.
        super().step()


def main_optimizer(
    kind: str, parameters: Iterable[nn.Parameter], rate: float, decay: float, epsilon: float
) -> dict[str, Optimizer]:
    if kind == "muon":
        return {"main": Muon(parameters, rate, decay, epsilon)}
    return {"main": AdamW(parameters, rate, eps=epsilon, weight_decay=decay, fused=True)}


def transformer_optimizers(module: nn.Module, settings: PretrainedSettings) -> dict[str, Optimizer]:
    if settings.optimizer == "muon":
        return main_optimizer("muon", module.parameters(), settings.rate, settings.weight_decay, settings.epsilon)
    matrices, others = ([p for p in module.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others, "weight_decay": 0}]
    return {"main": AdamW(groups, settings.rate, (0.9, 0.95), settings.epsilon, settings.weight_decay, fused=True)}


@contextmanager
def held(*modules: nn.Module) -> Iterator[None]:
    """What is computed here sends no gradient to the modules' weights."""
    nn.ModuleList(modules).requires_grad_(False)
    try:
        yield
    finally:
        nn.ModuleList(modules).requires_grad_(True)
