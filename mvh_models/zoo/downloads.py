"""What a checkpoint or a training run needs from the network."""

from pathlib import Path

from mvh_models.config import ModelSettings, RunSettings
from mvh_models.io.index import Source, read_index
from mvh_models.io.pretrained import PretrainedSettings, file_source
from mvh_models.zoo.checkpoint import checkpoint_source, find_checkpoint


def _declared(settings: ModelSettings, untrained: bool) -> list[Source]:
    """A family declares its base and metric weights with an optional `downloads()` on its settings."""
    start = settings.start if untrained and isinstance(settings, PretrainedSettings) else None
    return [
        *getattr(settings, "downloads", list)(),
        *([file_source(start)] if start and not Path(start).is_file() else []),
    ]


def needs_of_name(name: str) -> list[Source]:
    """For a name in the index, or anything else that `checkpoint=` takes."""
    listing = read_index().get(name)
    parts = list(listing.sources.values()) if listing else []
    if listing and parts and "model" not in listing.sources:
        return parts
    source, checkpoint = checkpoint_source(name), find_checkpoint(name)
    declared = _declared(checkpoint.settings, not checkpoint.training.get("command"))
    return [source, *(part for part in parts if part != source), *declared]


def is_at_hand(name: str) -> bool:
    """Whether loading it would download nothing."""
    return all(Path(source.location).is_dir() or source.is_cached() for source in needs_of_name(name))


def needs_of_run(settings: RunSettings) -> list[Source]:
    start = needs_of_name(settings.init) if settings.init else []
    wanted = {"lpips": settings.eval.lpips, "dinov2": settings.eval.frechet}
    metrics = [source for name in wanted if wanted[name] for source in read_index()[name].sources.values()]
    return [*start, *_declared(settings.model, not settings.init), *metrics]
