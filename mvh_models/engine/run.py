"""A whole training run: data, the loop, final scores and an example."""

import json
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mvh_models.body.model import load_user_bodies
from mvh_models.data.prepare import describe_prepared
from mvh_models.data.splits import Splits
from mvh_models.engine.datasets import describe_data, open_splits, record_splits, require_released
from mvh_models.engine.evaluation import Scores, evaluate_family, require_samples, require_usable, scores_in, summary
from mvh_models.engine.journal import check_trackers
from mvh_models.engine.loop import Trainer
from mvh_models.engine.recipe import Recipe
from mvh_models.engine.run_folder import RunFolder
from mvh_models.engine.runtime import Runtime, start_runtime
from mvh_models.engine.state import load_state
from mvh_models.errors import DivergedError, UserError
from mvh_models.family import Family
from mvh_models.io.atomic import write_json, write_text
from mvh_models.io.outputs import write_outputs
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.zoo.checkpoint import CONFIG, WEIGHTS, find_checkpoint
from mvh_models.zoo.folder import load, save_model, start_from
from mvh_models.zoo.registry import build_family

PROBES = 8


def train(recipe: Recipe, out: Path, started: float) -> int | None:
    """Train, or resume. Returns an exit status if it was stopped early. `started` is on the monotonic clock."""
    loop, folder = recipe.settings.train, RunFolder(out)
    check_trackers(loop)
    if recipe.settings.body.models:
        load_user_bodies(recipe.settings.body.models)
    with start_runtime(loop.precision, loop.threads) as runtime, ExitStack() as stack:
        if loop.batch_size < runtime.ranks:
            raise UserError(f"train.batch_size={loop.batch_size} is global; {runtime.ranks} processes need as many.")
        if runtime.is_main:
            stack.enter_context(folder.locked())
        runtime.accelerator.wait_for_everyone()
        return Run(recipe.pinned(), folder, runtime).complete(started + 3600 * (loop.max_hours or math.inf))


class Run:
    def __init__(self, recipe: Recipe, folder: RunFolder, runtime: Runtime) -> None:
        self.recipe, self.settings, self.folder, self.runtime = recipe, recipe.settings, folder, runtime
        settings = recipe.settings
        resumed = load_state(folder.state)
        if resumed is None and (folder.model / WEIGHTS).exists():
            raise UserError(
                f"{folder.path} has a model but no state/ to resume from, and training would overwrite it. "
                f"Choose another out=, with init={folder.path} to start from its weights."
            )
        if len(set(runtime.gather([resumed.step if resumed else 0]))) > 1:
            raise UserError(f"The processes see different checkpoints in {folder.path}. Put out= on a shared disk.")
        torch.manual_seed(settings.seed)
        family = build_family(settings.model)
        family.body = settings.body
        self.lineage: dict[str, Any] = {"earlier_commands": [], "procedural_only": settings.data.root is None}
        terms = [settings.model.data_terms()]
        if settings.init:
            # A resumed run takes this from its own export, as the starting weights may be gone.
            exported = (folder.model / CONFIG).is_file() and resumed is not None
            start = find_checkpoint(folder.model if exported else settings.init)
            self.lineage["earlier_commands"] += start.training.get("earlier_commands", [])
            if not exported:
                self.lineage["earlier_commands"].append(start.training.get("command"))
            self.lineage["earlier_commands"] = list(filter(None, self.lineage["earlier_commands"]))
            self.lineage["procedural_only"] &= bool(start.training.get("procedural_only"))
            terms += start.training.get("terms", [])
            if resumed is None:
                start_from(family, start)
        elif resumed is None:
            family.load_published()
        if any(terms):
            self.lineage["terms"] = list(dict.fromkeys(filter(None, terms)))
        family.to(runtime.device)
        size = sum(parameter.numel() for parameter in family.parameters())
        runtime.say(f"{settings.model.name}, preset={settings.preset}, {size / 1e6:.2f}M parameters, in {folder.path}")
        runtime.say(f"{runtime.describe()}. {family.prepare()}")
        self.splits = self._open_data(resumed is not None, family)
        self.trainer = Trainer(family, settings, runtime, folder, resumed, self._export)

    def _open_data(self, resuming: bool, family: Family) -> Splits:
        data, record = self.settings.data, self.folder.path / "splits.json"
        splits = open_splits(data, record if resuming else None, per_subject=self.settings.model.per_subject)
        if not splits.train:
            raise UserError(
                f"{data.root} leaves nothing to train on. It needs two frames or two outfits outside test/."
            )
        if self.settings.preset == "paper":
            require_released(splits.train, family.paper_needs, data)
        self.trained_on = describe_data(data, splits.train, family)
        held_out = f"; {len(splits.validation)} for validation, {len(splits.test)} for testing"
        self.runtime.say(f"Training on {self.trained_on}{'' if family.describe_data(splits.train) else held_out}.")
        if self.settings.model.crop_size and (note := describe_prepared(splits.train, self.settings.model.crop_size)):
            self.runtime.say(note)
        if self.runtime.is_main:
            write_text(self.folder.path / "config.yaml", self.recipe.to_yaml())
            if not resuming:
                record_splits(record, splits, data)
        return splits

    def complete(self, deadline: float) -> int | None:
        trainer, say, settings = self.trainer, self.runtime.say, self.settings
        scores_file = self.folder.path / "metrics.json"
        if trainer.step < settings.train.steps:
            if trainer.step:
                say(f"Resuming after step {trainer.step} of {settings.train.steps}.")
            if not self._train(deadline):
                reason = "a signal" if trainer.signal else "train.max_hours"
                say(f"Stopped by {reason} and saved at step {trainer.step}. The same command continues.")
                return 128 + trainer.signal if trainer.signal else 0
        document = json.loads(scores_file.read_bytes()) if scores_file.is_file() else {}
        wanted = {"lpips": settings.eval.lpips, "frechet": settings.eval.frechet}
        lacking = any(wanted[key] and document.get("protocol", {}).get(key, "").startswith("missing") for key in wanted)
        if any(self.runtime.gather([document.get("step") != trainer.step or lacking])):
            document = self._conclude(trainer.averaged())
            if self.runtime.is_main:
                write_json(scores_file, document)
        say(summary(document, scores_file))
        say(f"Model: {self.folder.model}")
        for name in document["example"]:
            say(f"Example: {self.folder.previews / name}")
        return None

    def _train(self, deadline: float) -> bool:
        family, protocol = self.trainer.family, self.settings.eval
        dataset = family.training_set(self.splits.train)
        if not self.trainer.step:
            family.initialise(dataset)
        for note in dataset.notes:
            self.runtime.say(note)
        # A lone outfit has no validation set; its curves and previews then show training frames.
        validation = family.cases(self.splits.validation or self.splits.train, protocol, protocol.validation_samples)
        require_usable(family.cases(self.splits.test, protocol, PROBES))  # Now, and not after days of training.
        try:
            return self.trainer.train(dataset, validation, deadline)
        except DivergedError as error:
            saved = max((path.name for path in self.folder.state.glob("step-*")), default=None)
            kept = f"The last good checkpoint is {self.folder.state / saved}." if saved else "Nothing was saved yet."
            raise DivergedError(f"{error} {kept} Check those samples, or lower the learning rate.") from None

    def _conclude(self, model: Family) -> dict[str, Any]:
        runtime, settings = self.runtime, self.settings
        if runtime.is_main:  # A kill may have come between the last checkpoint and its export.
            self._export(self.trainer.step, model.state_dict())
        scorer = ImageScorer(settings.eval.lpips, runtime.device, settings.eval.frechet)
        cases = model.cases(self.splits.test, settings.eval, settings.eval.samples)
        report = evaluate_family(runtime, cases, model, scorer)
        require_samples(report)
        if initial := self._initial_model():
            report = report.beside("init", evaluate_family(runtime, cases, initial, scorer))
        document = report.document(
            model.protocol(scorer, settings.eval), describe_data(settings.data, self.splits.test, model)
        )
        example = []
        if runtime.is_main:
            self._export(self.trainer.step, model.state_dict(), scores_in(document))
            try:
                usable = (c for c in self.splits.test if report.samples[0]["name"].startswith(f"{c.name}/"))
                outputs = model.predict(model.example(next(usable, self.splits.test[0])))
                write_outputs(self.folder.previews, outputs)
                example = list(outputs)
            except UserError as error:
                runtime.say(f"No example was made: {error}")
        return {"step": self.trainer.step, "example": example, **document}

    def _initial_model(self) -> Family | None:
        try:
            return load(self.settings.init, self.runtime.device) if self.settings.init else None
        except UserError as error:
            self.runtime.say(f"The starting weights are not scored: {error}")
            return None

    def _export(self, step: int, weights: dict[str, Tensor], scores: Scores | None = None) -> None:
        training = {
            "command": self.recipe.command(),
            "step": step,
            "steps": self.settings.train.steps,
            "data": self.trained_on,
            **self.lineage,
        }
        save_model(self.folder.model, self.settings.model, weights, training, scores)
