"""`mvh prepare`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from mvh_models.cli.usage import list_settings
from mvh_models.config import Count, DataSettings, Preset, Settings, build
from mvh_models.engine.recipe import default_preset, preset_values, run_settings_type
from mvh_models.errors import UserError

MOST_LINES = 10


class PrepareSettings(Settings):
    data: DataSettings = DataSettings()
    model: str | None = None
    """The family that will be trained, which decides the size."""
    preset: Preset | None = None
    """Its preset; by default the one that training would take on this machine."""
    size: Annotated[int, Field(ge=16, le=4096)] | None = None
    """The longer side of the model's crops, in place of model= and preset=."""
    workers: Count | None = None
    """Threads; by default one per core."""


def describe(typed: dict[str, str]) -> str:
    return list_settings(PrepareSettings)


def _size(settings: PrepareSettings, typed: dict[str, str]) -> int:
    if settings.size is not None:
        return settings.size
    if (name := settings.model) is None:
        raise UserError("Say what to prepare for with model=NAME, or give the longer side of its crops with size=N.")
    run = build(run_settings_type(name), preset_values(name, settings.preset or default_preset(typed), False))
    if (size := run.model.crop_size) is None:
        raise UserError(f"model={name} does not train on crops of the person, so there is nothing to prepare.")
    return size


def run(typed: dict[str, str]) -> int:
    settings = build(PrepareSettings, typed)
    if (root := settings.data.root) is None:
        raise UserError("Say what to prepare with data.root=FOLDER.")
    size = _size(settings, typed)

    from mvh_models.data.closeup_files import crops_folder
    from mvh_models.data.prepare import prepare_closeups
    from mvh_models.engine.datasets import open_splits
    from mvh_models.engine.machine import keep_freed_memory, usable_cores

    cache = crops_folder().resolve()
    for source in filter(None, (root, settings.data.depth, settings.data.normals)):
        if cache.is_relative_to(Path(source)):
            raise UserError(f"The cache {cache} lies inside the data, {source}. Set MVH_CACHE to a folder outside it.")
    if not (captures := open_splits(settings.data).train):
        raise UserError(f"{root} has nothing to train on, and held-out views are always read from their own files.")
    keep_freed_memory()
    print(f"Preparing {len(captures)} training outfits at size={size} in {cache}", flush=True)
    tally = prepare_closeups(captures, size, settings.workers or usable_cores())
    for problem in list(dict.fromkeys(tally.problems))[:MOST_LINES]:
        print(f"skipped: {problem}")
    print(f"Wrote {tally.written} views, found {tally.kept} up to date and skipped {len(tally.problems)}.")
    if not tally.written + tally.kept:
        raise UserError(f"No view of {root} could be prepared. Run mvh check on it.")
    return 0
