"""Finding people and their keypoints with pretrained networks, where the user has no keypoint files."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from jaxtyping import Float

from mvh_models.annotate.networks import Pixels, Window, load_estimator, load_own
from mvh_models.annotate.performer import MOST_PEOPLE
from mvh_models.annotate.settings import Estimators
from mvh_models.annotate.videos import Recording
from mvh_models.data.closeup_files import fingerprint
from mvh_models.data.openpose import People, as_body_25
from mvh_models.errors import UserError
from mvh_models.families.landmarks.family import Landmarks
from mvh_models.families.landmarks.points import Box
from mvh_models.io.arrays import read_value
from mvh_models.io.atomic import write_json
from mvh_models.io.progress import progress
from mvh_models.nn.detection import PersonFinder

SIDE, LIKELY, MARGIN = 640, 0.4, 1.25
Poser = Callable[[Pixels, Box], Float[np.ndarray, "25 3"]]
"""The BODY_25 keypoints of the person in a box, with their confidences."""


def load_finder(location: str, device: torch.device) -> PersonFinder:
    if (model := load_own("detector", "detector", location, device)) is not None:
        return cast(PersonFinder, model.finder)
    return PersonFinder.load("estimators.detector", location, SIDE).to(device)


def person_boxes(finder: PersonFinder, pixels: Pixels) -> Float[np.ndarray, "people 2 2"]:
    """Their corners, the likeliest first."""
    return finder.find(pixels).above(LIKELY).boxes[:MOST_PEOPLE].reshape(-1, 2, 2).numpy() - 0.5


def heatmap_peaks(heatmaps: Float[np.ndarray, "keypoints h w"]) -> Float[np.ndarray, "keypoints 3"]:
    """From 0 to 1 between the outermost cells' centres, and their heights. A Gaussian's logarithm is a parabola."""
    count, height, width = heatmaps.shape
    rows, columns = np.divmod(heatmaps.reshape(count, -1).argmax(1), width)
    logs, every = np.log(np.pad(heatmaps, ((0, 0), (1, 1), (1, 1)), "reflect").clip(1e-4)), np.arange(count)
    shifts = []
    for down, across in ((0, 1), (1, 0)):
        before, peak, after = (logs[every, rows + 1 + i * down, columns + 1 + i * across] for i in (-1, 0, 1))
        shifts.append((after - before) / (2 * (2 * peak - before - after)).clip(1e-6))
    return np.c_[
        (columns + shifts[0]) / (width - 1), (rows + shifts[1]) / (height - 1), heatmaps.max((1, 2)).clip(0, 1)
    ]


def _vitpose_keypoints(network: Any, pixels: Pixels, box: Box) -> Float[np.ndarray, "25 3"]:
    height, width = network.config.backbone_config.image_size
    window = Window.about(box, (width, height), MARGIN)
    coco = torch.zeros(1, dtype=torch.long, device=network.device)  # Which of ViTPose+'s experts answers.
    heatmaps = network(window.cut(pixels).to(network.device), dataset_index=coco).heatmaps[0, :17]
    peaks = heatmap_peaks(heatmaps.cpu().numpy())
    return as_body_25(np.c_[window.outside(peaks[:, :2] * (width - 1, height - 1)), peaks[:, 2]][None], "coco_17")[0]


def load_poser(location: str, device: torch.device) -> Poser:
    if isinstance(model := load_own("landmarks", "pose", location, device), Landmarks):
        return lambda pixels, box: model.locate(pixels, box).keypoints
    return partial(_vitpose_keypoints, load_estimator("VitPoseForPoseEstimation", "pose", location, device))


class EstimatedKeypoints:
    """Each frame's result is kept in `folder`."""

    def __init__(
        self, settings: Estimators, recordings: Sequence[Recording], folder: Path, device: torch.device
    ) -> None:
        self.settings, self.recordings, self.folder, self.device = settings, recordings, folder, device

    @cached_property
    def networks(self) -> tuple[PersonFinder, Poser]:
        try:
            return load_finder(self.settings.detector, self.device), load_poser(self.settings.pose, self.device)
        except UserError as error:
            raise UserError(f"{error} Or give OpenPose files with keypoints=DIR.") from error

    def _estimate(self, pixels: Pixels) -> People:
        finder, poser = self.networks
        people = np.reshape([poser(pixels, box) for box in person_boxes(finder, pixels)], (-1, 25, 3))
        return people * (people[..., 2:] > 0)

    def people(self, view: int, frames: Sequence[int]) -> list[People]:
        recording = self.recordings[view]
        source = recording.path.stat().st_size, self.settings.detector, self.settings.pose
        folder = self.folder / f"{recording.name}-{fingerprint(*source).hex()[:8]}"
        files = {frame: folder / f"{frame:06d}.json" for frame in frames}
        missing = [frame for frame, path in files.items() if not path.is_file()]
        for frame, pixels in progress(recording.read(missing), recording.name, total=len(missing), leave=False):
            write_json(files[frame], self._estimate(pixels).round(3).tolist())
        return [np.reshape(read_value(path), (-1, 25, 3)) for path in files.values()]
