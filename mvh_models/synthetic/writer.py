"""Writing one procedural outfit in the layout of MVHumanNet++."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mvh_models.body.model import BodyParams
from mvh_models.config import PeopleSettings
from mvh_models.io.atomic import atomic, remove
from mvh_models.io.images import write_depth
from mvh_models.synthetic.person import sample_person
from mvh_models.synthetic.rigs import make_rig
from mvh_models.synthetic.scene import Shot, sample_scene

FRAME_STEP = 25


def _new_file(folder: Path, *parts: str) -> Path:
    path = folder.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _body_arrays(params: BodyParams) -> dict[str, np.ndarray]:
    arrays = {key: value.numpy() for key, value in vars(params).items() if isinstance(value, torch.Tensor)}
    arrays |= {key: np.zeros((1, 3), np.float32) for key in ("jaw_pose", "leye_pose", "reye_pose")}
    arrays["expression"] = np.zeros((1, 10), np.float32)
    arrays["pose"] = np.concatenate([arrays["global_orient"], arrays["body_pose"]], 1)
    return arrays | {"scale": np.ones(1, np.float32), "body_model": np.array(params.model)}


def _write_shot(shot: Shot, main: Path, depths: Path, normals: Path, camera: str, stem: str) -> None:
    pixels = (shot.image * 255 + 0.5).byte().numpy()
    Image.fromarray(pixels).save(_new_file(main, "images", camera, f"{stem}.jpg"), quality=95, subsampling=0)
    mask = (shot.depth.numpy() > 0).astype(np.uint8) * 255
    Image.fromarray(mask).save(_new_file(main, "masks", camera, f"{stem}.png"), compress_level=1)
    write_depth(_new_file(depths, "depths", camera, f"{stem}.exr"), shot.depth.numpy())
    encoded = (shot.normals.numpy() * np.array([127.5, -127.5, -127.5], "f") + 127.5).astype(np.uint8)  # y up, z to us.
    Image.fromarray(encoded).save(_new_file(normals, "normal", camera, f"{stem}.jpg"), quality=95, subsampling=0)


def write_outfit(folder: Path, settings: PeopleSettings) -> None:
    """Make `ROOT/main_data/SPLIT/ID` and its depth and normal folders. The number ID alone decides the person."""
    root, number = folder.parents[2], int(folder.name)
    person = sample_person(np.random.default_rng([number, 0]))
    rig = make_rig(settings.rig, np.random.default_rng([number, 1]), settings.size)
    cameras = {f"cam_{index:02d}": camera for index, camera in enumerate(rig)}
    beside = [root / tree / folder.name for tree in ("absdepth", "normal")]
    for unfinished in beside:
        remove(unfinished)
    with ExitStack() as stack:  # The main folder is renamed last, and so marks the outfit as whole.
        main, depths, normals = (stack.enter_context(atomic(path, durable=False)) for path in (folder, *beside))
        for name, camera in cameras.items():
            intrinsic, extrinsic = camera.K.double().numpy(), camera.world_to_camera[:3].double().numpy()
            np.savez(_new_file(main, "cameras", name, "camera.npz"), intrinsic=intrinsic, extrinsic=extrinsic)
        for frame in range(settings.frames):
            stem = f"{FRAME_STEP * (frame + 1):04d}"
            scene = sample_scene(person, np.random.default_rng([number, 2, frame]))
            np.savez(
                _new_file(main, "smplx_params_new", f"{stem}.npz"), allow_pickle=False, **_body_arrays(scene.params)
            )
            for name, camera in cameras.items():
                _write_shot(scene.shoot(camera), main, depths, normals, name, stem)
