"""Body fits with and without the pose prior, on recorded motion whose truth is known.

    python -m benchmarks.fitting MOTIONS [--split test] [--prior dspp] [--frames 60]

The clips are those that dspp holds out of the folder. Keypoints get 15 mm of noise, and a tenth of them are missing
throughout a clip, as a hidden wrist or foot would be. The error is over the skin's vertices.
"""

import argparse
import time

import numpy as np
import torch

from mvh_models.annotate.fitting import bends, fit_body
from mvh_models.annotate.markers import keypoint_weights
from mvh_models.annotate.priors import load_prior
from mvh_models.body.model import BodyParams, load_body
from mvh_models.data.openpose import TRUNK
from mvh_models.families.dspp.dataset import share
from mvh_models.synthetic.motion.recordings import open_clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("motions")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--prior", default="dspp")
    parser.add_argument("--frames", type=int, default=60)
    options = parser.parse_args()
    body, priors = load_body(), {name: load_prior(name) for name in (options.prior, "none")}
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in priors}
    torch.manual_seed(0)
    for clip in share(list(open_clips(options.motions).values()), options.split):
        middle = slice(first := max(len(clip.poses) - options.frames, 0) // 2, first + options.frames)
        poses, shifts = (torch.from_numpy(part[middle]).float() for part in (clip.poses, clip.pelvis))
        betas = torch.randn(1, 10).expand(len(poses), -1) / 2
        true = body(BodyParams("open", betas, poses[:, 0], poses[:, 1:].flatten(1), shifts)).vertices
        known = (torch.rand(25) > 0.1).index_fill(0, torch.tensor(TRUNK), True).expand(len(true), -1)[..., None]
        points = torch.cat([keypoint_weights(body) @ true + 0.015 / 3**0.5 * torch.randn(len(true), 25, 3), known], 2)
        for name, prior in priors.items():
            started = time.perf_counter()
            params = fit_body(body, prior, points * known, torch.arange(len(true)) / clip.fps).params
            seconds = time.perf_counter() - started
            error = (body(params).vertices - true)[:, body.faces.unique()].norm(dim=2).mean()
            backwards = (bends(params.body_pose.view(-1, 21, 3)) < 0).sum()
            rows[name].append((1000 * float(error) * len(true), float(backwards), len(true), seconds))
    for name, found in rows.items():
        errors, bent, frames, seconds = np.sum(found, 0)
        print(f"{name}: {errors / frames:.1f} mm, {bent:.0f} joints bent backwards, {frames / seconds:.0f} frames/s")


if __name__ == "__main__":
    main()
