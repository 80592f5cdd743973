"""Finding people and their keypoints with pretrained networks, where the user has no keypoint files."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float

from mvh_models.annotate.networks import Pixels, Window, load_estimator
from mvh_models.annotate.performer import MOST_PEOPLE
from mvh_models.annotate.settings import Estimators
from mvh_models.annotate.skeletons import People, as_body_25
from mvh_models.annotate.videos import Recording
from mvh_models.data.closeup_files import fingerprint
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_value
from mvh_models.io.atomic import write_json
from mvh_models.io.images import to_tensor
from mvh_models.io.progress import progress
from mvh_models.metrics.image import imagenet_normalised

SIDE, LIKELY, MARGIN = 640, 0.4, 1.25


def person_boxes(detector: Any, pixels: Pixels) -> Float[np.ndarray, "people 2 2"]:
    """Their corners, the likeliest first."""
    config, size = detector.config, np.array(pixels.shape[1::-1])
    if not (classes := [index for index, name in config.id2label.items() if name.lower() == "person"]):
        raise UserError("estimators.detector has no class named person. Choose one trained on COCO.")
    # RT-DETR is trained on squashed pictures as they are, and DETR on normalised ones of any shape.
    squashed = config.model_type.startswith(("rt_detr", "d_fine"))
    shape = (SIDE, SIDE) if squashed else (size * SIDE / np.sqrt(size.prod())).round().astype(int).tolist()
    picture = to_tensor(cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA))[None].to(detector.device)
    found = detector(pixel_values=picture if squashed else imagenet_normalised(picture))
    logits = found.logits[0]
    scores = (logits.softmax(1) if logits.shape[1] > config.num_labels else logits.sigmoid())[:, classes[0]]
    best = scores.argsort(descending=True)[: min(int((scores > LIKELY).sum()), MOST_PEOPLE)]
    middles, sides = np.split(found.pred_boxes[0, best].cpu().numpy(), 2, 1)
    return np.stack([middles - sides / 2, middles + sides / 2], 1) * size - 0.5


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


class EstimatedKeypoints:
    """Each frame's result is kept in `folder`."""

    def __init__(
        self, settings: Estimators, recordings: Sequence[Recording], folder: Path, device: torch.device
    ) -> None:
        self.settings, self.recordings, self.folder, self.device = settings, recordings, folder, device

    @cached_property
    def networks(self) -> tuple[Any, Any]:
        try:
            detector = load_estimator("AutoModelForObjectDetection", "detector", self.settings.detector, self.device)
            return detector, load_estimator("VitPoseForPoseEstimation", "pose", self.settings.pose, self.device)
        except UserError as error:
            raise UserError(f"{error} Or give OpenPose files with keypoints=DIR.") from error

    def _estimate(self, pixels: Pixels) -> People:
        detector, poser = self.networks
        height, width = poser.config.backbone_config.image_size
        people = []
        for box in person_boxes(detector, pixels):
            window = Window.about(box, (width, height), MARGIN)
            coco = torch.zeros(1, dtype=torch.long, device=self.device)  # Which of ViTPose+'s experts answers.
            heatmaps = poser(window.cut(pixels).to(self.device), dataset_index=coco).heatmaps[0, :17]
            peaks = heatmap_peaks(heatmaps.cpu().numpy())
            people.append(np.c_[window.outside(peaks[:, :2] * (width - 1, height - 1)), peaks[:, 2]])
        return as_body_25(np.reshape(people, (-1, 17, 3)), "coco_17")

    def people(self, view: int, frames: Sequence[int]) -> list[People]:
        recording = self.recordings[view]
        source = recording.path.stat().st_size, self.settings.detector, self.settings.pose
        folder = self.folder / f"{recording.name}-{fingerprint(*source).hex()[:8]}"
        files = {frame: folder / f"{frame:06d}.json" for frame in frames}
        missing = [frame for frame, path in files.items() if not path.is_file()]
        for frame, pixels in progress(recording.read(missing), recording.name, total=len(missing), leave=False):
            write_json(files[frame], self._estimate(pixels).round(3).tolist())
        return [np.reshape(read_value(path), (-1, 25, 3)) for path in files.values()]
