"""`mvh infer`, and `infer.py`."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import create_model

from mvh_models.cli.usage import CHOOSE_A_MODEL, list_settings
from mvh_models.config import BodySettings, Folder, Settings, build
from mvh_models.errors import UserError
from mvh_models.io.index import read_index
from mvh_models.zoo.checkpoint import find_checkpoint
from mvh_models.zoo.registry import FAMILIES, find_family


class InferSettings(Settings):
    model: str | None = None
    """The family; its bundled checkpoint is the default."""
    checkpoint: str | None = None
    """A zoo name, a run or model folder, or a Hugging Face id."""
    out: Folder | None = None
    """The result folder; by default under outputs/. Earlier results are moved aside, never overwritten."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto takes a CUDA GPU, else Apple's where the model runs on it, else the CPU."""
    body: BodySettings = BodySettings()


@cache
def _settings_type(name: str) -> Any:
    return create_model("InferSettings", __base__=(find_family(name).request_type(), InferSettings))


def describe(typed: dict[str, str]) -> str:
    if "model" not in typed:
        return f"{list_settings(InferSettings)}\n\n{CHOOSE_A_MODEL}"
    return list_settings(_settings_type(typed["model"]), {"model": typed["model"]})


def run(typed: dict[str, str]) -> int:
    if "model" not in typed and "checkpoint" not in typed:
        raise UserError(f"Say what to run with model=NAME ({', '.join(FAMILIES)}) or checkpoint=FOLDER.")
    checkpoint = find_checkpoint(typed.get("checkpoint") or find_family(typed.get("model", "")).name)
    checkpoint.require_family(typed.get("model"))
    request = build(_settings_type(checkpoint.settings.name), typed)
    out = Path(request.out or Path("outputs", checkpoint.settings.name, request.label()))

    import torch

    from mvh_models.body.model import load_user_bodies
    from mvh_models.engine.machine import best_device, keep_freed_memory
    from mvh_models.io.outputs import write_outputs
    from mvh_models.zoo.folder import load

    if request.device == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but PyTorch sees no GPU. Run `mvh doctor`, or use device=cpu.")
    if request.body.models:
        load_user_bodies(request.body.models)
    keep_freed_memory()
    model = load(checkpoint)
    on_apple = model.runs_on_mps and torch.backends.mps.is_available()
    if request.device == "mps" and not on_apple:
        raise UserError("device=mps, but there is no Apple GPU, or this model does not run on one. Use device=cpu.")
    device = ("mps" if on_apple else best_device()) if request.device == "auto" else request.device
    model = model.placed(device)
    model.body, model.out = request.body, out
    if (listing := read_index().get(request.checkpoint or checkpoint.settings.name)) and listing.alternative:
        print(f"Trained on: {listing.training_data}. For real people, use checkpoint={listing.alternative}.")
    model.prepare()
    if request.lacks_input():
        from mvh_models.engine.people import example_person

        person, front_views = example_person()
        print("No input= was given, so this is a procedural person.")
        request = request.about(
            person.folder, {name: person.image_file(person.frames[0], name) for name in front_views}
        )
    for path in write_outputs(out, model.predict(request), request.earlier_results(out)):
        print(path)
    return 0
