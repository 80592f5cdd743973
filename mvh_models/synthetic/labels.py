"""The sidecar: labels for which the layout of MVHumanNet++ has no place."""

from typing import Any

import numpy as np
import torch

from mvh_models.data.sidecar import FORMAT_VERSION
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera
from mvh_models.synthetic.caption import describe
from mvh_models.synthetic.motion.library import FPS
from mvh_models.synthetic.scene import Scene
from mvh_models.synthetic.session import Moment, Session
from mvh_models.synthetic.staging import Take
from mvh_models.synthetic.traits import EXPRESSIONS

Arrays = dict[str, np.ndarray]


def outfit_labels(session: Session) -> dict[str, Any]:
    def of(moment: Moment) -> dict[str, Any]:
        shown = {name: round(float(s), 3) for name, s in zip(EXPRESSIONS, moment.expression, strict=True) if s}
        action = session.takes[moment.take].action
        return {"action": action, "clip": f"{moment.take:02d}", "clip_frame": moment.frame, "expression": shown}

    return {
        "format_version": FORMAT_VERSION,
        "person": session.person_id,
        "caption": describe(session.person.attributes),
        "attributes": session.person.attributes,
        "frames": {moment.stem: of(moment) for moment in session.moments},
    }


def _projected(points: np.ndarray, cameras: Camera) -> np.ndarray:
    """x, y, and 1 where the point is in the picture, hidden or not."""
    pixels = cameras.project(torch.from_numpy(points).float())[0].numpy()
    return np.dstack([pixels, ((pixels >= 0) & (pixels < (cameras.width, cameras.height))).all(-1)])


def frame_labels(session: Session, moment: Moment, scene: Scene, boxes: list[tuple[int, ...]]) -> Arrays:
    keypoints, cameras = session.takes[moment.take].keypoints[moment.frame], stack(list(session.cameras.values()))
    return {
        "cameras": np.array(list(session.cameras)),
        "keypoints3d": np.insert(keypoints, 3, 1, 1),
        "keypoints2d": _projected(keypoints, cameras),
        "landmarks3d": scene.landmarks,
        "landmarks2d": _projected(scene.landmarks, cameras),
        "boxes": np.array(boxes, np.float32),
    }


def _parameters(take: Take, rows: slice) -> Arrays:
    arrays = {key: value[rows].numpy() for key, value in vars(take.params).items() if isinstance(value, torch.Tensor)}
    return arrays | {"betas": arrays["betas"][:1], "body_model": np.array(take.params.model)}


def clip_labels(take: Take) -> Arrays:
    return _parameters(take, slice(None)) | {
        "action": np.array(take.action),
        "fps": np.array(FPS),
        "keypoints3d": take.keypoints,
    }


def body_fit(take: Take, frame: int) -> Arrays:
    """One frame's file as MVHumanNet++ has it."""
    arrays = _parameters(take, slice(frame, frame + 1))
    arrays |= {key: np.zeros((1, 3), np.float32) for key in ("jaw_pose", "leye_pose", "reye_pose")}
    arrays["pose"] = np.concatenate([arrays["global_orient"], arrays["body_pose"]], 1)
    return arrays | {"expression": np.zeros((1, 10), np.float32), "scale": np.ones(1, np.float32)}
