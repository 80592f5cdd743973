"""The depth that `mvh depth` gives procedural people, from 16 views at 256², with and without the normal prior.

    python -m benchmarks.surfel_depth [--outfits 2] [--split test]

The normal maps are the true ones, so the gain is the most that an estimator could give.
"""

import argparse
import time

import numpy as np

from mvh_models.annotate.settings import DepthSettings
from mvh_models.config import DataSettings, PeopleSettings
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.machine import keep_freed_memory
from mvh_models.families.surfels.dataset import Subject
from mvh_models.families.surfels.family import SurfelFit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outfits", type=int, default=2)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    options = parser.parse_args()
    keep_freed_memory()
    people, usual = PeopleSettings(outfits=options.outfits, held_out=options.outfits, size=256), DepthSettings()
    for capture in getattr(open_splits(DataSettings(people=people), wanted=[options.split]), options.split):
        frame = capture.frames[0]
        views = [capture.view(frame, name) for name in capture.cameras]
        for weight in (usual.normal_prior, 0):
            started, model = time.perf_counter(), SurfelFit(DepthSettings(normal_prior=weight).model())
            model.fit(Subject(capture, frame, capture.cameras, model.settings), usual.steps)
            depths = np.stack([model.draw(view)[1] for view in views])
            seconds, true = time.perf_counter() - started, np.stack([view.depth for view in views])
            error, filled = 1000 * np.abs(depths - true)[depths > 0].mean(), (depths > 0).sum() / (true > 0).sum()
            print(
                f"{capture.name}, normal prior {weight}: {error:.1f} mm on {filled:.1%} of the masks, {seconds:.0f} s"
            )


if __name__ == "__main__":
    main()
