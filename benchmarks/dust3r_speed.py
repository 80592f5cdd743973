"""DUSt3R at the published size, with random weights, on the CPU: ours, or the published code in a clone of it.

    python -m benchmarks.dust3r_speed step|photos [--clone FOLDER] [--bf16] [--steps 2]

`step` trains on one 512x384 pair in both orders. `photos` goes from four JPEG files to aligned points, each side at
its own defaults: fp32 for theirs, and bf16 for ours where the CPU is good at it. Building the model is left out.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from benchmarks.timing import one_sample, our_step, paper_family, person, seconds_per_step
from mvh_models.families.dust3r.settings import DUSt3RRequest


def published(clone: Path) -> Any:
    sys.path.insert(0, str(clone))
    from dust3r.model import AsymmetricCroCo3DStereo

    sizes = {"enc_embed_dim": 1024, "enc_depth": 24, "enc_num_heads": 16}
    sizes |= {"dec_embed_dim": 768, "dec_depth": 12, "dec_num_heads": 12}
    return AsymmetricCroCo3DStereo(
        pos_embed="RoPE100", img_size=(512, 512), head_type="dpt", landscape_only=False, **sizes
    )


def their_step(model: Any, bf16: bool, steps: int) -> float:
    """The published default is fp32. Its mixed precision is for CUDA, so `bf16` here also covers its heads."""
    from dust3r.inference import make_batch_symmetric
    from dust3r.losses import L21, ConfLoss, Regr3D

    batch, criterion = one_sample(paper_family("dust3r")), ConfLoss(Regr3D(L21, norm_mode="avg_dis"), alpha=0.2)
    points = batch.camera.position[:, :, None, None] + batch.camera.rays() * batch.depth[..., None]
    parts = {"img": 2 * batch.pictures - 1, "pts3d": points, "valid_mask": batch.depth > 0}
    parts["camera_pose"] = batch.camera.world_to_camera.inverse()
    views = make_batch_symmetric([{key: x[:, i] for key, x in parts.items()} | {"instance": [str(i)]} for i in (0, 1)])

    def loss() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, bf16):
            found = model(*views)
        return criterion(*views, *({key: x.float() for key, x in view.items()} for view in found))[0]

    return seconds_per_step(loss, torch.optim.AdamW(model.parameters(), 2e-5, (0.9, 0.95)), steps)


def their_scene(model: Any, files: list[str]) -> None:
    """As the published demo does it."""
    from dust3r.cloud_opt import global_aligner
    from dust3r.image_pairs import make_pairs
    from dust3r.inference import inference
    from dust3r.utils.image import load_images

    started = time.perf_counter()
    pairs = make_pairs(load_images(files, 512, verbose=False), "complete", symmetrize=True)
    found = inference(pairs, model, "cpu", batch_size=1, verbose=False)
    print(f"before alignment: {time.perf_counter() - started:.1f} s", flush=True)
    global_aligner(found, "cpu", verbose=False).compute_global_alignment("mst", niter=300, schedule="linear", lr=0.01)


def photos(model: Any, theirs: bool) -> float:
    capture = person()
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{camera}.jpg" for camera in capture.cameras[:8:2]]
        for file in files:
            Image.fromarray(capture.view(capture.frames[0], Path(file).stem).pixels[:, 96:-96]).save(file)
        started = time.perf_counter()
        if theirs:
            their_scene(model.eval(), files)
        else:
            model.eval().predict(DUSt3RRequest(input=tuple(files), confidence=1))
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("step", "photos"))
    parser.add_argument("--clone", type=Path)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--steps", type=int, default=2)
    options = parser.parse_args()
    model = published(options.clone) if options.clone else paper_family("dust3r")
    if options.task == "photos":
        seconds = photos(model, bool(options.clone))
    else:
        seconds = (their_step if options.clone else our_step)(model, options.bf16, options.steps)
    print(f"{'published' if options.clone else 'ours'}, {options.task}: {seconds:.1f} s")


if __name__ == "__main__":
    main()
