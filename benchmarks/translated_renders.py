"""Fréchet distances to held-out captures along the whole chain: generated textures, their renders, and translations.

    python -m benchmarks.translated_renders TEXTURE_GAN CYCLEGAN [CYCLEGAN ...] [--sheet FILE]

On the data of texture_gan's `bundled` preset. Each held-out body fit wears untruncated generated textures.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

import mvh_models
from mvh_models.config import build
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.families.texture_gan.family import TextureGAN
from mvh_models.io.images import to_bytes, write_image
from mvh_models.metrics.frechet import frechet_distance
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import one_above_another


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texture_gan")
    parser.add_argument("cyclegans", nargs="+")
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    settings = build(run_settings_type("texture_gan"), preset_values("texture_gan", "bundled", False))
    painter, scorer = mvh_models.load(options.texture_gan), ImageScorer(lpips=False, frechet=True)
    assert isinstance(painter, TextureGAN)
    translators = [mvh_models.load(name) for name in options.cyclegans]
    test = open_splits(settings.data, wanted=["test"]).test
    samples = [case.load() for case in translators[0].cases(test, settings.eval, settings.eval.samples)]
    samples = [
        replace(s, textures=to_bytes(painter.generate(painter.latents(s.seed, len(s.textures))))) for s in samples
    ]
    for name, translator in zip(options.cyclegans, translators, strict=True):
        found = [translator.evaluate(sample, scorer) for sample in samples]
        for title, prefix in (("renders", "render/"), (name, "")):
            made, real = (torch.cat(part) for part in zip(*(one.features[prefix] for one in found), strict=True))
            flicker = fmean(one.scores[f"{prefix}flicker"] or 0 for one in found)
            print(f"{title}: distance {frechet_distance(made, real):.0f}, flicker {flicker:.2f}")
        if options.sheet and translator is translators[0]:
            write_image(options.sheet, one_above_another([one.preview for one in found[:3] if one.preview is not None]))


if __name__ == "__main__":
    main()
