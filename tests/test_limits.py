"""Oversized input is refused before it is read, in a process that has no memory to read it with."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

from mvh_models.io.images import write_depth
from mvh_models.io.video import Video, write_video

SPARE_MB = 300
SCRIPT = f"""
import json, resource
from pathlib import Path
from mvh_models.config import build, read_yaml
from mvh_models.data.captions import find_caption
from mvh_models.diffusion.settings import PictureRequest
from mvh_models.errors import UserError
from mvh_models.io.bvh import read_bvh
from mvh_models.io.images import read_image, read_mask
from mvh_models.io.ply import read_gaussians
from mvh_models.io.tables import read_rows
from mvh_models.viewer.results import read_shape

cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + {SPARE_MB} * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
reads = {{
    "picture": lambda: read_image(Path("big.png")),
    "mask": lambda: read_mask(Path("big.png")),
    "gaussians": lambda: read_gaussians("rows.ply"),
    "points": lambda: read_shape(Path("rows.ply")),
    "mesh": lambda: read_shape(Path("big.glb")),
    "prompt": lambda: build(PictureRequest, {{"prompt": "a " * 10**6}}),
    "captions": lambda: find_caption(Path("big.json"), "100000"),
    "config": lambda: read_yaml(Path("big.yaml")),
    "aliases": lambda: read_yaml(Path("aliases.yaml")),
    "cycle": lambda: read_yaml(Path("cycle.yaml")),
    "motion": lambda: read_bvh(Path("big.bvh")),
    "table": lambda: read_rows(Path("big.csv"), "labels"),
}}
messages = {{}}
for name, read in reads.items():
    try:
        read()
    except UserError as error:
        messages[name] = str(error)
print(json.dumps(messages))
"""
LIMITS = {"picture": "80 megapixels", "mask": "80 megapixels", "gaussians": "20 million", "points": "20 million"}
LIMITS |= {"mesh": "500 MB", "prompt": "10000 characters", "captions": "50 MB", "motion": "200 MB", "table": "10 MB"}
LIMITS |= dict.fromkeys(("config", "aliases", "cycle"), "200 kB or 20,000 values")


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_each_limit_is_named_under_a_memory_cap(tmp_path):
    for suffix in ("glb", "json", "yaml", "bvh", "csv"):
        with (tmp_path / f"big.{suffix}").open("wb") as stream:
            stream.truncate(10**9)  # A hole, which takes no room on the disk.
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0))
    (tmp_path / "big.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))))
    (tmp_path / "rows.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 900000000\nproperty float x\nend_header\n"
    )
    levels = [f"k{level + 1}: &k{level + 1} {{<<: [{', '.join([f'*k{level}'] * 9)}]}}" for level in range(12)]
    (tmp_path / "aliases.yaml").write_text("\n".join(["k0: &k0 {a: 1}", *levels]))
    (tmp_path / "cycle.yaml").write_text("a: &a {b: *a}")
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    for name, limit in LIMITS.items():
        assert limit in messages[name] and len(messages[name]) < 400


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
@pytest.mark.parametrize("name", ["depth.exr", "video.mp4"])
def test_a_file_that_does_not_fit_on_the_disk_is_an_error(name, tmp_path):
    import resource

    noise, before = (
        np.random.default_rng(0).integers(0, 255, (3, 64, 64, 3), np.uint8),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    write, content = (write_depth, noise.reshape(192, -1) / 7) if name == "depth.exr" else (write_video, Video(noise))
    write(tmp_path / name, content)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        with pytest.raises(OSError, match=name):
            write(tmp_path / name, content)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
