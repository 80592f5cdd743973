"""Writing one procedural outfit in the layout of MVHumanNet++."""

import json
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mvh_models.io.atomic import atomic, remove
from mvh_models.io.images import write_depth
from mvh_models.synthetic.labels import Arrays, body_fit, clip_labels, frame_labels, outfit_labels
from mvh_models.synthetic.scene import Shot
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.texture import uv_texture

LARGEST_TEXTURE = 1024


def _new_file(folder: Path, *parts: str) -> Path:
    path = folder.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_arrays(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def _write_shot(shot: Shot, main: Path, depths: Path, normals: Path, camera: str, stem: str) -> tuple[int, ...]:
    """Returns the mask's box: left, top, right, bottom."""
    mask = (shot.depth > 0).astype(np.uint8) * 255
    Image.fromarray(shot.image).save(_new_file(main, "images", camera, f"{stem}.jpg"), quality=95, subsampling=0)
    Image.fromarray(mask).save(_new_file(main, "masks", camera, f"{stem}.png"), compress_level=1)
    write_depth(_new_file(depths, "depths", camera, f"{stem}.exr"), shot.depth)
    Image.fromarray(shot.normals).save(_new_file(normals, "normal", camera, f"{stem}.jpg"), quality=95, subsampling=0)
    left, top, width, height = cv2.boundingRect(mask)
    return left, top, left + width, top + height


def write_outfit(folder: Path, settings: SynthSettings) -> None:
    """Make `ROOT/main_data/SPLIT/ID` and its depth and normal folders."""
    session = plan_session(int(folder.name), settings)
    beside = [folder.parents[2] / tree / folder.name for tree in ("absdepth", "normal")]
    for unfinished in beside:
        remove(unfinished)
    with ExitStack() as stack:  # The main folder is renamed last, and so marks the outfit as whole.
        main, depths, normals = (stack.enter_context(atomic(path, durable=False)) for path in (folder, *beside))
        for name, camera in session.cameras.items():
            matrices = {
                "intrinsic": camera.K.double().numpy(),
                "extrinsic": camera.world_to_camera[:3].double().numpy(),
            }
            _write_arrays(_new_file(main, "cameras", name, "camera.npz"), matrices)
        for moment, scene in session.scenes():
            stem = moment.stem
            boxes = [
                _write_shot(scene.shoot(c), main, depths, normals, name, stem) for name, c in session.cameras.items()
            ]
            _write_arrays(
                _new_file(main, "smplx_params_new", f"{stem}.npz"), body_fit(session.takes[moment.take], moment.frame)
            )
            _write_arrays(_new_file(main, "labels", f"{stem}.npz"), frame_labels(session, moment, scene, boxes))
        for index, take in enumerate(session.takes):
            _write_arrays(_new_file(main, "clips", f"{index:02d}.npz"), clip_labels(take))
        texture = uv_texture(session.person, min(settings.size, LARGEST_TEXTURE))
        Image.fromarray(texture).save(main / "texture.png", compress_level=1)
        (main / "labels.json").write_text(json.dumps(outfit_labels(session), indent=1), encoding="utf-8")
