"""A sheet of unpicked samples from stylegan2 or get3d, and the checks against collapse and copying.

    python -m benchmarks.gan_samples CHECKPOINT SHEET.jpg [--untrained] [key=value ...]

The data is that of the `bundled` preset, changed by any settings given. The sheet's rows are seeds 0 to 15 without
truncation from the front, the side and the back, and the training picture that is nearest to the first, pixel by
pixel, among all and their mirror images. The same distance for held-out people shows how near a new person comes by
chance. --untrained also scores the model with its starting weights, and `model.net.start=random` among the settings
gives get3d the published start for that.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor

import mvh_models
from mvh_models.config import build, parse_words
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.gan.cameras import camera_labels, label_parts
from mvh_models.gan.portraitist import Portraitist
from mvh_models.gan.portraits import usable_frames
from mvh_models.io.images import write_image
from mvh_models.metrics.frechet import set_scores
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import one_above_another
from mvh_models.zoo.registry import build_family

COLUMNS = 16


def nearest(pictures: Tensor, training: Tensor) -> tuple[Tensor, Tensor]:
    """The root mean square difference out of 255, and the index."""
    rows = (1 - pictures).flatten(1)
    distances = torch.cat([torch.cdist(rows, (1 - part / 255).flatten(1)) for part in training.split(1000)], 1)
    least, index = distances.min(1)
    return 255 * least / rows.shape[1] ** 0.5, index


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--untrained", action="store_true")
    options, words = parser.parse_known_args()
    model = mvh_models.load(options.checkpoint)
    assert isinstance(model, Portraitist)
    name = model.settings.name
    settings = build(run_settings_type(name), preset_values(name, "bundled", False) | parse_words(words))
    splits = open_splits(settings.data)
    frames = [(capture, frame) for capture in splits.train for frame in usable_frames(capture, model.settings)]
    training = torch.cat([model.portraits(c, frame, c.cameras).pictures[:, :3] for c, frame in frames])
    training = torch.cat([training, training.flip(-1)])
    samples = [case.load() for case in model.cases(splits.test, settings.eval, settings.eval.samples)]

    sets = {
        "samples": torch.cat([model.people(sample.seed, sample.real.labels[:2]) for sample in samples]),
        "held-out people": torch.cat([sample.real.pictures[:2, :3] / 255 for sample in samples]),
    }
    for title, pictures in sets.items():
        distances = nearest(pictures, training)[0]
        print(f"{title}: nearest training picture at a median of {distances.median():.1f}, least {distances.min():.1f}")

    _, above, away, lens = (part.median().expand(COLUMNS) for part in label_parts(samples[0].real.labels))
    rows = [model.people(0, camera_labels(0 * above + turn, above, away, lens)) for turn in (0, 90, 180)]
    rows.append(training[nearest(rows[0], training)[1]] / 255)
    write_image(options.sheet, one_above_another([torch.cat([*row], 2) for row in rows]))

    if options.untrained:
        torch.manual_seed(settings.seed)
        untrained, scorer = build_family(settings.model).eval(), ImageScorer(lpips=False, frechet=True)
        evaluations = [untrained.evaluate(sample, scorer) for sample in samples]
        made, real = zip(*(evaluation.features[""] for evaluation in evaluations), strict=True)
        print("untrained:", set_scores(made, real))


if __name__ == "__main__":
    main()
