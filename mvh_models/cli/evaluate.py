"""`mvh evaluate`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mvh_models.cli.usage import list_settings
from mvh_models.config import (
    BodySettings,
    DataSettings,
    EvalSettings,
    Flat,
    Folder,
    ModelSettings,
    Present,
    Settings,
    build,
    dump,
    flatten,
)
from mvh_models.engine.recipe import read_recipe
from mvh_models.errors import UserError
from mvh_models.gan.settings import PortraitSettings
from mvh_models.zoo.checkpoint import Checkpoint, find_checkpoint
from mvh_models.zoo.registry import find_family

USUAL = (
    "eval.views",
    "eval.angle",
    "eval.widest",
    "eval.lpips",
    "eval.frechet",
    "data.people.rig",
    "data.people.a_pose",
)


class Folders(Settings):
    textures: Folder | None = None
    """For texture_gan and cyclegan, as model.textures in training. A run brings its own."""
    motions: Folder | None = None
    """For dspp, as model.motions."""
    shapes: Folder | None = None
    """For dspp, as model.shapes."""
    boxes: Folder | None = None
    """For detector, as model.boxes. The part that training would hold out is scored."""
    test_boxes: Folder | None = None
    """For detector, as model.test_boxes."""
    clips: Folder | None = None
    """For the action recognisers, as model.clips."""
    labels: Folder | None = None
    """For the action recognisers, as model.labels."""


class EvaluateSettings(Settings):
    checkpoint: str | None = None
    """A zoo name, a run or model folder, or a Hugging Face id. A run brings its own data and protocol."""
    model: str | None = None
    """A family, to score its bundled checkpoint."""
    predictions: Folder | None = None
    """Score the pictures OUTFIT/FRAME/CAMERA.png in this folder instead; views.json in out lists them."""
    out: Folder | None = None
    """The result folder; by default under outputs/. Earlier results are moved aside, never overwritten."""
    save_images: bool = False
    """Also write the model's pictures, laid out as predictions= reads them."""
    fid: Annotated[int, Field(ge=2, le=1_000_000)] | None = None
    """For stylegan2 and get3d, also score FID with this many samples; published figures take 50000."""
    inception: Present | None = None
    """The file of Inception weights for FID; by default torch-fidelity's is downloaded (96 MB)."""
    folders: Folders = Folders()
    data: DataSettings = DataSettings()
    body: BodySettings = BodySettings()
    eval: EvalSettings = EvalSettings()


def describe(typed: dict[str, str]) -> str:
    return list_settings(EvaluateSettings)


def _from_run(checkpoint: Checkpoint | None, typed: dict[str, str]) -> tuple[Flat, Path | None]:
    """A run's data and protocol, and its splits unless other data is named. Otherwise the family's usual views."""
    if checkpoint is None:
        return {}, None
    if checkpoint.folder.name != "model" or not (run := read_recipe(checkpoint.folder.parent)):
        usual = flatten(find_family(checkpoint.settings.name).presets().get("paper", {}))
        # A few samples say little about an accuracy or an AP.
        keys = [*USUAL, *["eval.samples"] * any(hasattr(checkpoint.settings, key) for key in ("clips", "boxes"))]
        return {key: usual[key] for key in keys if key in usual}, None
    protocol = dump(run.settings.eval, "eval.") | dump(run.settings.body, "body.")
    if "data.root" in typed and str(Path(typed["data.root"]).expanduser().resolve()) != run.settings.data.root:
        return protocol, None
    return protocol | dump(run.settings.data, "data."), checkpoint.folder.parent / "splits.json"


def _with_data_folders(checkpoint: Checkpoint, folders: Folders) -> ModelSettings:
    """A model folder does not record the user's paths."""
    own, given = checkpoint.settings, folders.model_dump(exclude_none=True)
    if unused := [key for key in given if not hasattr(own, key)]:
        raise UserError(f"{own.name} has no use for folders.{unused[0]}. Leave it out.")
    run = read_recipe(checkpoint.folder.parent) if checkpoint.folder.name == "model" else None
    earlier = run.settings.model.model_dump(include=set(Folders.model_fields)) if run else {}
    if "boxes" in given:
        earlier.pop("test_boxes", None)
    return own.model_copy(update=earlier | given)


def run(typed: dict[str, str]) -> int:
    settings = build(EvaluateSettings, typed)
    name = settings.checkpoint or (settings.model and find_family(settings.model).name)
    if not name and settings.predictions is None:
        raise UserError("Say what to score with checkpoint=NAME_OR_FOLDER or predictions=FOLDER.")
    checkpoint = find_checkpoint(name) if name else None
    if checkpoint:
        checkpoint.require_family(settings.model)
    if settings.fid and (settings.predictions or not isinstance(checkpoint and checkpoint.settings, PortraitSettings)):
        raise UserError("fid= is for the checkpoints of stylegan2 and get3d. Leave it out.")
    if settings.inception and not settings.fid:
        raise UserError("inception= is for FID. Add fid=50000, or leave it out.")
    inherited, record = _from_run(checkpoint, typed)
    settings = build(EvaluateSettings, inherited | typed)
    out = Path(settings.out or Path("outputs", "evaluate", Path(settings.predictions or str(name)).resolve().name))
    return _evaluate(settings, checkpoint, record, out)


def _evaluate(settings: EvaluateSettings, checkpoint: Checkpoint | None, record: Path | None, out: Path) -> int:
    from mvh_models.data.views import held_out_views
    from mvh_models.engine.datasets import describe_data, open_splits, trained_on
    from mvh_models.engine.evaluation import evaluate_cases, evaluate_family, require_samples, summary
    from mvh_models.engine.fid import fid
    from mvh_models.engine.predictions import Prediction, prediction_cases
    from mvh_models.engine.runtime import start_runtime
    from mvh_models.family import novel_view_protocol
    from mvh_models.gan.portraitist import Portraitist
    from mvh_models.io.atomic import write_json
    from mvh_models.io.outputs import set_aside, write_outputs
    from mvh_models.metrics.inception import load_inception, usual_weights
    from mvh_models.metrics.scorer import ImageScorer
    from mvh_models.zoo.folder import load

    protocol = settings.eval
    if settings.fid:  # Now, and not after the other scores.
        inception = load_inception(weights := Path(settings.inception) if settings.inception else usual_weights())
    with start_runtime("fp32") as runtime:
        wanted = ["test", "train"] if settings.fid else ["test"]
        splits = open_splits(settings.data, record, wanted, bool(checkpoint and checkpoint.settings.per_subject))
        test, data = splits.test, describe_data(settings.data, splits.test)
        if checkpoint and record is None and (seen := trained_on(checkpoint.folder.parent / "splits.json", test)):
            runtime.say(
                f"Warning: this run trained on {len(seen)} of these outfits ({seen[0]}), so they are not held out."
            )
        scorer = ImageScorer(protocol.lpips, runtime.device, protocol.frechet)
        describe_scores: Callable[..., dict[str, Any]] = novel_view_protocol
        pictures = out / "images" if settings.save_images else None
        if settings.predictions is not None:
            choices = held_out_views(test, protocol, protocol.samples)
            if runtime.is_main:
                write_json(
                    out / "views.json", [{"file": f"{c.name}.png", **c.details()} for c in choices if not c.problem]
                )
            cases = prediction_cases(choices, Path(settings.predictions), out / "views.json")
            report = evaluate_cases(runtime, cases, partial(Prediction.evaluate, scorer=scorer))
        else:
            assert checkpoint is not None
            model = load(checkpoint, runtime.device)
            model.settings = _with_data_folders(checkpoint, settings.folders)
            model.body, describe_scores = settings.body, model.protocol
            model.prepare()
            data = describe_data(settings.data, test, model)
            if pictures and runtime.is_main:
                set_aside(out, [pictures.name])
            runtime.accelerator.wait_for_everyone()
            cases = list(model.cases(test, protocol, protocol.samples))
            report = evaluate_family(runtime, cases, model, scorer, pictures)
        require_samples(report)
        method = describe_scores(scorer, protocol)
        if settings.fid:
            assert isinstance(model, Portraitist)
            report.overall["fid"], method["fid"] = fid(runtime, model, splits.train, settings.fid, inception, weights)
            method["fid_data"] = describe_data(settings.data, splits.train)
        if runtime.is_main:
            document = report.document(method, data)
            preview = {} if report.preview is None else {"preview.png": report.preview}
            write_outputs(out, {"metrics.json": document, **preview})
            print(summary(document, out / "metrics.json"))
    return 0
