"""`mvh export`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from pydantic import Field

from mvh_models.cli.usage import list_settings
from mvh_models.config import Folder, Settings, build
from mvh_models.errors import UserError
from mvh_models.io.hub import HUB_ID
from mvh_models.zoo.card import CAPTURE_TERMS
from mvh_models.zoo.checkpoint import find_checkpoint


class ExportSettings(Settings):
    checkpoint: Annotated[str, Field(min_length=1)] | None = None
    """A zoo name, a run or model folder, or a Hugging Face id."""
    out: Folder | None = None
    """A new or empty folder. It may be left out with push=."""
    half: bool = False
    """Store the weights in half precision."""
    format: Literal["mvh", "diffusers"] = "mvh"
    """diffusers writes pose_diffusion as a whole pipeline, base included, that stock diffusers loads."""
    push: str | None = None
    """Also upload to this Hugging Face repository, USER/REPO. A new one is private."""
    public: bool = False
    """Make a new repository public, or allow one that already is."""


def describe(typed: dict[str, str]) -> str:
    return list_settings(ExportSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(ExportSettings, typed)
    if settings.checkpoint is None or not (settings.out or settings.push):
        raise UserError("Say what to export with checkpoint=NAME_OR_FOLDER, and where with out=DIR or push=USER/REPO.")
    if settings.push is not None and not HUB_ID.fullmatch(settings.push):
        raise UserError(f"push={settings.push} is not a repository. Write it as USER/REPO.")
    if settings.public and not settings.push:
        raise UserError("public=true needs push=USER/REPO.")
    checkpoint = find_checkpoint(settings.checkpoint)
    local = [name for name in checkpoint.settings.borrowed() if Path(name).is_absolute()]
    if local and settings.format == "mvh":
        message = f"config.json names the path {local[0]}, which others will not have."
        if settings.push:
            raise UserError(f"{message} Train on a Hugging Face id, or for pose_diffusion use format=diffusers.")
        print(f"Note: {message}")

    from mvh_models.zoo.export import export
    from mvh_models.zoo.push import push

    with TemporaryDirectory() as scratch:
        out = Path(settings.out or Path(scratch, "model"))
        export(checkpoint, out, settings.half, settings.format == "diffusers")
        if not checkpoint.training["procedural_only"]:
            print(CAPTURE_TERMS)
        if settings.out:
            print(f"Wrote {out}" + (". If the push fails, repeat it without out=." if settings.push else ""))
        if settings.push:
            print(f"Pushed to {push(out, settings.push, settings.public)}")
    return 0
