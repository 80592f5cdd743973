"""What a checkpoint or a training run needs from the network."""

from mvh_models.config import ModelSettings, RunSettings
from mvh_models.io.index import Source, read_index
from mvh_models.zoo.checkpoint import checkpoint_source, find_checkpoint


def _declared(settings: ModelSettings) -> list[Source]:
    """A family declares its base and metric weights with an optional `downloads()` on its settings."""
    return list(getattr(settings, "downloads", list)())


def needs_of_name(name: str) -> list[Source]:
    """For a name in the index, or anything else that `checkpoint=` takes."""
    listing = read_index().get(name)
    parts = list(listing.sources.values()) if listing else []
    if listing and parts and "model" not in listing.sources:
        return parts
    source = checkpoint_source(name)
    return [source, *(part for part in parts if part != source), *_declared(find_checkpoint(name).settings)]


def needs_of_run(settings: RunSettings) -> list[Source]:
    start = needs_of_name(settings.init) if settings.init else []
    metrics = read_index()["lpips"].sources.values() if settings.eval.lpips else ()
    return [*start, *_declared(settings.model), *metrics]
