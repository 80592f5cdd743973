"""Copy a finished run's model into `checkpoints/`, in half precision.

python scripts/bundle_checkpoint.py runs/eva_gaussian
"""

import json
import sys
from pathlib import Path

from mvh_models.engine.evaluation import scores_in
from mvh_models.io.tensors import read_tensors
from mvh_models.paths import bundled
from mvh_models.zoo.checkpoint import WEIGHTS, find_checkpoint
from mvh_models.zoo.folder import save_model


def main(run: Path) -> None:
    checkpoint = find_checkpoint(run)
    weights = {
        k: v.half() if v.is_floating_point() else v for k, v in read_tensors(checkpoint.folder / WEIGHTS).items()
    }
    scores = scores_in(json.loads((run / "metrics.json").read_bytes()))
    folder = bundled("checkpoints") / checkpoint.settings.name
    save_model(folder, checkpoint.settings, weights, checkpoint.training, scores)
    print(f"{folder}: {(folder / WEIGHTS).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
