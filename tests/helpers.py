import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from mvh_models.config import build
from mvh_models.engine.recipe import preset_values, run_settings_type

ROOT = Path(__file__).parents[1]
TEST_RUN = ["train", "model=eva_gaussian", "preset=test"]
MEASURED = dict.fromkeys(["seconds_per_step", "data_wait", "peak_memory_gb"], 0)
"""What two equal runs log differently."""


def settings_of(name, preset="test", **changes):
    return build(run_settings_type(name), preset_values(name, preset, finetune=False) | changes)


def weights(run):
    return load_file(Path(run, "model/model.safetensors"))


def assert_same_weights(first, second, atol=0):
    torch.testing.assert_close(weights(first), weights(second), atol=atol, rtol=0)


def log_of(run, name="metrics.jsonl"):
    return [json.loads(line) for line in Path(run, name).read_text().splitlines()]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(script, *words, ranks=1, port=None, flags=(), **options):
    """Start `accelerate launch` on the CPU, with its ranks on loopback."""
    if ranks > 1:
        meeting = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port or free_port())]
        flags = ["--multi_gpu", "--num_processes", str(ranks), *meeting, *flags]
    command = [sys.executable, "-m", "accelerate.commands.launch", *flags, str(ROOT / script), *map(str, words)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=environment, **pipes, **options)


def finish(process):
    printed, _ = process.communicate(timeout=600)
    assert process.returncode == 0, printed
    return printed


def write_easymocap(folder, capture, cameras=("cam_00", "cam_01", "cam_02", "cam_09"), frames=5, naming="{:02d}"):
    """The calibration is written by OpenCV itself, with pixel centres at whole numbers."""
    folder.mkdir(parents=True)
    intri, extri = (cv2.FileStorage("x.yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY) for _ in range(2))
    for number, camera in enumerate(cameras, 1):
        name = naming.format(number)
        for frame in range(frames):
            view = capture.view(capture.frames[frame % len(capture.frames)], camera)
            for tree, picture in (("images", view.pixels), ("mask", view.mask.numpy().astype(np.uint8) * 255)):
                (folder / tree / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture).save(folder / tree / name / f"{frame:06d}.png")
        K, pose = view.camera.K.double().numpy(), view.camera.world_to_camera.double().numpy()
        K[:2, 2] -= 0.5
        intri.write(f"K_{name}", K)
        intri.write(f"dist_{name}", np.zeros((1, 5)))
        intri.write(f"H_{name}", view.camera.height)
        intri.write(f"W_{name}", view.camera.width)
        extri.write(f"R_{name}", cv2.Rodrigues(pose[:3, :3])[0])
        extri.write(f"Rot_{name}", pose[:3, :3].copy())
        extri.write(f"T_{name}", pose[:3, 3:].copy())
    (folder / "intri.yml").write_text(intri.releaseAndGetString())
    (folder / "extri.yml").write_text(extri.releaseAndGetString())
    return folder


def edit_calibration(path, **changes):
    """Rewrite entries through OpenCV; each change is a value, a function of the old one, or None to remove it."""
    source = cv2.FileStorage(path.read_text(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    nodes = {key: source.getNode(key) for key in source.root().keys()}  # noqa: SIM118
    entries = {key: node.mat() if node.isMap() else int(node.real()) for key, node in nodes.items()}
    entries |= {key: change(entries[key]) if callable(change) else change for key, change in changes.items()}
    target = cv2.FileStorage("x.yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in entries.items():
        if value is not None:
            target.write(key, value)
    path.write_text(target.releaseAndGetString())


def surface_points(depth, camera):
    """World points of the pixels that have a depth."""
    index = depth.flatten().nonzero()[:, 0]
    return camera.unproject(camera.pixel_centres(index), depth.flatten()[index])
