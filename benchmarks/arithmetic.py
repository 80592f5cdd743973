"""Floating-point operations of EVA-Gaussian's `paper` preset, for one standing person in 1024x1024 frames.

    python benchmarks/arithmetic.py

PyTorch's counter sees convolutions and matrix products, losses included; it does not see splatting or sampling.
"""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from mvh_models.config import DataSettings, PeopleSettings, build
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.geometry.batch import stack
from mvh_models.zoo.registry import build_family


def main() -> None:
    settings = build(run_settings_type("eva_gaussian"), preset_values("eva_gaussian", "paper", finetune=False))
    model = build_family(settings.model)
    captures = open_splits(DataSettings(people=PeopleSettings(held_out=4, size=1024)), wanted=["test"]).test
    stage = model.stages(2)[-1]
    samples = [model.training_set(captures).draw(i, np.random.default_rng(0), stage.name)[1] for i in range(4)]
    sample = max(samples, key=lambda sample: float(sample.sources.crops.mask.sum()))
    print(f"{sum(parameter.numel() for parameter in model.parameters()):,} parameters")
    print(f"The person fills {sample.sources.crops.mask.mean():.0%} of the crops, the most of {len(samples)} people.")
    with FlopCounterMode(display=False) as counter:
        loss = torch.stack(list(stage.phases[0].loss(stack([sample]), 0).terms.values())).sum()
        print(f"forward: {counter.get_total_flops() / 1e9:.0f} GFLOP")
        loss.backward()
    print(f"forward and backward: {counter.get_total_flops() / 1e9:.0f} GFLOP")


if __name__ == "__main__":
    main()
