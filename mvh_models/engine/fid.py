"""FID by StyleGAN's protocol: untruncated samples for cameras drawn from the data, against every training picture."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mvh_models.data.capture import Capture
from mvh_models.data.closeup_files import fingerprint
from mvh_models.data.orbit import facing
from mvh_models.data.splits import without_depth
from mvh_models.engine.runtime import Runtime
from mvh_models.errors import DataError, UserError
from mvh_models.gan.portraitist import Portraitist
from mvh_models.gan.portraits import Portraits, usable_frames
from mvh_models.io.atomic import atomic
from mvh_models.io.images import to_bytes
from mvh_models.io.progress import progress
from mvh_models.io.tensors import read_tensors, write_tensors
from mvh_models.metrics.frechet import Moments
from mvh_models.metrics.inception import WIDTH, Inception
from mvh_models.paths import cache_folder

AT_ONCE = 16
Frames = Sequence[tuple[Capture, str]]


def _summed(runtime: Runtime, network: Inception, batches: Iterable[Tensor]) -> Moments:
    moments = Moments.of(torch.zeros(0, WIDTH, device=runtime.device))
    for pictures in batches:
        for part in pictures.split(AT_ONCE):
            moments += Moments.of(network(part.to(runtime.device)))
    return Moments(*(runtime.accelerator.reduce(part).cpu() for part in vars(moments).values()))


def _frames(model: Portraitist, captures: Sequence[Capture]) -> Frames:
    frames: list[tuple[Capture, str]] = []
    for capture in without_depth(captures):
        with suppress(DataError):
            frames += [(capture, frame) for frame in usable_frames(capture, model.settings)]
    return frames


def _cache_file(model: Portraitist, frames: Frames, weights: Path) -> Path:
    """Another one once a picture, a mask, a camera or a fit changes."""
    digest = hashlib.sha256(fingerprint(weights, model.settings.name, model.settings.net.model_dump_json()))
    for capture, frame in frames:
        files = [find(frame, name) for name in capture.cameras for find in (capture.image_file, capture.mask_file)]
        with suppress(DataError):
            digest.update(fingerprint(*files, capture.poses.tolist(), capture.up.tolist(), facing(capture, frame)))
    return cache_folder() / "features" / f"fid-{digest.hexdigest()[:32]}.safetensors"


def _real_set(runtime: Runtime, model: Portraitist, frames: Frames, network: Inception) -> dict[str, Tensor]:
    labels: list[tuple[int, Tensor]] = []

    def pictures() -> Iterable[Tensor]:
        shard = list(enumerate(frames))[runtime.rank :: runtime.ranks]
        for index, (capture, frame) in progress(shard, "real pictures", leave=False, disable=not runtime.is_main):
            with suppress(DataError):  # Training skips the same frames.
                found: Portraits = model.portraits(capture, frame, capture.cameras)
                labels.append((index, found.labels))
                yield found.pictures[:, :3]

    moments = _summed(runtime, network, pictures())
    if moments.count < 2:
        raise UserError("FID needs training pictures, and none could be read. Run `mvh check`.")
    ordered = sorted(runtime.gather(labels), key=lambda pair: pair[0])
    return vars(moments) | {"labels": torch.cat([rows for _, rows in ordered])}


@torch.no_grad()
def fid(
    runtime: Runtime, model: Portraitist, captures: Sequence[Capture], count: int, network: Inception, weights: Path
) -> tuple[float, str]:
    """The score and its protocol. The real set's statistics are kept in the cache."""
    network, frames = network.to(runtime.device), _frames(model, captures)
    path = _cache_file(model, frames, weights)
    if all(runtime.gather([path.is_file()])):
        real = read_tensors(path)
    else:
        real = _real_set(runtime, model, frames, network)
        if runtime.is_main:
            with atomic(path) as partial:
                write_tensors(partial, real)
    labels = real.pop("labels")
    labels = labels[np.random.default_rng(0).integers(len(labels), size=count)].to(runtime.device)
    seeds = range(AT_ONCE * runtime.rank, count, AT_ONCE * runtime.ranks)
    shown = progress(seeds, "samples", leave=False, disable=not runtime.is_main)
    made = _summed(runtime, network, (to_bytes(model.people(seed, labels[seed : seed + AT_ONCE])) for seed in shown))
    protocol = f"{count} samples against {int(real['count'])} training pictures, on the features of {weights.name}"
    return made.distance(Moments(**real)), protocol
