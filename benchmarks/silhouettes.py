"""How well reconstructions agree with the masks of a capture that has no depth.

    python benchmarks/silhouettes.py CAPTURE --pairs cam01,cam02 cam03,cam04 --frames 000005 000075

Only Gaussians with opacity above one half count. `covered` is the share of a source's mask where their rendered alpha
is above one half, for the worse of the sources. `inside` is the share of their centres within the mask of a camera
that was not a source, grown by 10 px, averaged over those cameras.
"""

import argparse

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

import mvh_models as mvh
from mvh_models.data.capture import View
from mvh_models.geometry.gaussians import Gaussians

GROWTH = 10


def covered(gaussians: Gaussians, view: View) -> float:
    return float((mvh.render_gaussians(gaussians, view.camera).alpha.numpy() > 0.5)[view.person()].mean())


def inside(gaussians: Gaussians, view: View) -> float:
    grown = np.pad(distance_transform_edt(~view.person()) <= GROWTH, 1)
    column, row = (view.camera.project(gaussians.means)[0].floor().long() + 1).numpy().T
    return float(grown[row.clip(0, len(grown) - 1), column.clip(0, grown.shape[1] - 1)].mean())


def measure(checkpoint: str, folder: str, pairs: list[str], frames: list[str]) -> dict[tuple[str, str], list[float]]:
    model, capture, results = mvh.load(checkpoint), mvh.open_captures(folder)[0], {}
    for frame in frames:
        views = {camera: capture.view(frame, camera) for camera in capture.cameras}
        for pair in pairs:
            sources = [views[camera] for camera in pair.split(",")]
            gaussians = model.reconstruct(sources, capture.up)
            solid = gaussians[gaussians.opacities > 0.5]
            shares = [inside(solid, view) for camera, view in views.items() if camera not in pair.split(",")]
            results[pair, frame] = [min(covered(solid, view) for view in sources), float(np.mean(shares))]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture")
    parser.add_argument("--pairs", nargs="+", required=True)
    parser.add_argument("--frames", nargs="+", required=True)
    parser.add_argument("--checkpoint", default="eva_gaussian")
    arguments = parser.parse_args()
    with torch.no_grad():
        results = measure(arguments.checkpoint, arguments.capture, arguments.pairs, arguments.frames)
    for pair in arguments.pairs:
        rows = {frame: results[pair, frame] for frame in arguments.frames}
        for frame, (cover, share) in (rows | {"mean": np.mean(list(rows.values()), 0).tolist()}).items():
            print(f"{pair} {frame:<8} covered {cover:.1%}  inside {share:.1%}")


if __name__ == "__main__":
    main()
