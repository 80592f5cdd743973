"""What a model family gives the engine, the zoo and the commands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mvh_models.config import BodySettings, EvalSettings, ModelSettings, Request
from mvh_models.data.capture import Capture
from mvh_models.errors import UserError
from mvh_models.io.outputs import Outputs
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import warm_then_decay

Part = Literal["depth", "normals", "captions"]


@dataclass(frozen=True)
class Losses:
    """Each value is a mean over the samples given, so that accumulation and ranks add up to one large batch."""

    terms: dict[str, Tensor]
    """Weighted, and summed into the loss."""
    logged: dict[str, Tensor] = field(default_factory=dict)
    """Vectors reach a phase's `after`, and stay out of the log."""


@dataclass(frozen=True)
class Phase:
    name: str
    loss: Callable[[Any, int], Losses]
    """From a batch and the step. It must reach every parameter of its optimiser, if only with weight zero."""
    optimizer: str
    every: int = 1
    after: Callable[[dict[str, Tensor], int], None] | None = None
    """Updates buffers once the step is taken, from the logged means over all ranks and the number of samples."""


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    optimizers: Callable[[], dict[str, Optimizer]]
    phases: tuple[Phase, ...]
    rate: Callable[[float], float]
    """The factor on every learning rate, from the share of the stage that is done."""

    @classmethod
    def single(
        cls,
        name: str,
        steps: int,
        optimizers: Callable[[], dict[str, Optimizer]],
        loss: Callable[[Any, int], Losses],
        rate: Callable[[float], float] = warm_then_decay,
    ) -> "Stage":
        """Of one loss, which steps the optimiser `main`."""
        return cls(name, steps, optimizers, (Phase(name, loss, "main"),), rate)


class TrainingSet(Protocol):
    notes: Sequence[str]
    """What the user should know about how this data will be used."""

    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Any]:
        """A sample's name, and the sample: a dataclass of tensors, with all its randomness taken from `rng`."""


@dataclass(frozen=True)
class Case:
    """One held-out sample, loaded only by the rank that scores it."""

    name: str
    details: dict[str, Any]
    """Stored beside its scores."""
    load: Callable[[], Any]


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, float | None]
    """A baseline's are named `baseline/score`. None marks a score that could not be had."""
    prediction: Tensor | None = None
    preview: Tensor | None = None
    features: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """Of generated and of real pictures, for the scores that compare whole sets. The key goes before their names."""
    tally: Any = None
    """What `Family.score_set` needs of this sample. It is pickled between ranks, so keep it small."""


def novel_view_protocol(scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
    return {"views": settings.views, "angle": settings.angle, "widest": settings.widest} | scorer.protocol


def _leave_out_borrowed(family: "Family", state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in family.borrowed():
        del state[prefix + name]


def _fill_in_borrowed(family: "Family", state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, parameter in family.borrowed().items():
        state.setdefault(prefix + name, parameter)


class Family(nn.Module, ABC):
    """Built from its settings alone. Whatever must survive a resume is a parameter or a buffer.

    A frozen parameter is borrowed: the constructor loads it from a base, and it is neither saved nor averaged.
    """

    paper_needs: tuple[Part, ...] = ()
    """The parts of MVHumanNet++ outside its main tree that the published recipe uses."""
    runs_on_mps = False
    channels_last = True
    """The layout of its convolutions' weights, which both oneDNN and cuDNN prefer."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.body = BodySettings()
        """Where the user's body files are. Commands set it."""
        self.out = Path("outputs")
        """Where a long prediction keeps its finished parts. Commands set it."""
        self.register_state_dict_post_hook(_leave_out_borrowed)
        self.register_load_state_dict_pre_hook(_fill_in_borrowed)

    def borrowed(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if not parameter.requires_grad}

    def load_published(self) -> bool:
        """Load any published weights that training starts from. Returns whether they are those of the whole model."""
        return False

    def initialise(self, dataset: TrainingSet) -> None:
        """Set starting weights from the data, before the first step and alike on every rank."""

    def placed(self, device: torch.device | str) -> Self:
        """Ready for inference on a device."""
        return self.to(device).eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self) -> str:
        """Check what the family needs on its device, before any work starts, and say what it will use."""
        return ""

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        """How `evaluate` scores, to be stored beside the scores."""
        return novel_view_protocol(scorer, settings)

    def describe_data(self, captures: Sequence[Capture]) -> str | None:
        """What it trains or is scored on when it is given these outfits, where that is not their pictures."""
        return None

    def score_set(self, tallies: Sequence[Any]) -> dict[str, float | None]:
        """Scores that are no mean over samples, from the tallies of all ranks in the order of the cases."""
        return {}

    def write_diffusers(self, folder: Path) -> None:
        """Write the model as a pipeline that stock diffusers loads."""
        raise UserError(f"{self.settings.name} has no counterpart in diffusers. Export it without format=diffusers.")

    @abstractmethod
    def training_set(self, captures: Sequence[Capture]) -> TrainingSet: ...

    @abstractmethod
    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> Sequence[Case]: ...

    @abstractmethod
    def stages(self, steps: int) -> list[Stage]:
        """Stages whose steps add up to `steps`."""

    @abstractmethod
    def evaluate(self, sample: Any, scorer: ImageScorer) -> Evaluation: ...

    @abstractmethod
    def predict(self, request: Any) -> Outputs:
        """Files to write, by name, for the family's own kind of `Request`."""

    @abstractmethod
    def example(self, capture: Capture) -> Request:
        """A request that shows the model off on a held-out capture."""
