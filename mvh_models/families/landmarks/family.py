"""Dense landmarks with uncertainty (Hewitt et al., 2023), from a small head on a frozen DINOv2."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor
from torch.optim import Adam, Optimizer

from mvh_models.body.keypoints import KEYPOINTS
from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.errors import DataError, UserError
from mvh_models.families.landmarks import scoring
from mvh_models.families.landmarks.dataset import CropSet, Labelled, Lesson, pick
from mvh_models.families.landmarks.encoder import Encoder
from mvh_models.families.landmarks.head import SHARPEST, Calibration, Guess, Head, PerPoint, deviation
from mvh_models.families.landmarks.overlay import overlay
from mvh_models.families.landmarks.points import MARGIN, POINTS, Box, Points, roll_of, shifted
from mvh_models.families.landmarks.settings import PATCH, LandmarkRequest, LandmarkSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Stage, TrainingSet
from mvh_models.geometry.precision import require_finite
from mvh_models.geometry.window import AffineWindow
from mvh_models.io.images import distinct_names, picture_files, read_image
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import main_optimizer

Pixels = UInt8[np.ndarray, "h w 3"]
CALIBRATION_RATE = 0.03
MEAN_OF, MOST_PICTURES, OVERLAY_SIDE = 400, 100, 1024
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def _distances(guess: Guess, lesson: Lesson) -> PerPoint:
    return ((guess.positions - lesson.crop.positions).square().sum(2) + 1e-4).sqrt()


def _surprise(distances: PerPoint, deviations: PerPoint) -> PerPoint:
    """A round Gaussian's negative log-likelihood, less the least that it can be."""
    return 2 * (deviations / SHARPEST).log() + (distances / deviations).square() / 2


def _mean(values: PerPoint, lesson: Lesson) -> Tensor:
    return (values * lesson.crop.weights).sum(1).mean()


class Landmarks(Family):
    settings: LandmarkSettings
    mean_pose: Tensor

    def __init__(self, settings: LandmarkSettings) -> None:
        super().__init__(settings)
        self.encoder = Encoder(settings.net)
        self.head, self.calibration = Head(self.encoder.width, settings.net), Calibration()
        self.register_buffer("mean_pose", torch.full((POINTS, 2), 0.5))

    # Training

    def training_set(self, captures: Sequence[Capture]) -> CropSet:
        return CropSet(captures, self.settings, self.encoder.width)

    def initialise(self, dataset: TrainingSet) -> None:
        """The baseline: where each point is on average, from 0 to 1 across the person's box."""
        assert isinstance(dataset, CropSet)
        outfits, sums, counts = spread(dataset.outfits["head"], MEAN_OF), np.zeros((POINTS, 2)), np.zeros((POINTS, 1))
        for index in range(min(MEAN_OF, 12 * len(outfits))):
            with suppress(DataError):
                turn, capture = index // len(outfits), outfits[index % len(outfits)]
                person = Labelled.read(capture, *pick(capture, turn)[:2])
                low, high = person.box
                sums += person.known[:, None] * (person.places - low) / (high - low)
                counts += person.known[:, None]
        self.mean_pose.copy_(torch.from_numpy(np.where(counts, sums / counts.clip(1), self.mean_pose.cpu().numpy())))

    def stages(self, steps: int) -> list[Stage]:
        settings, last = self.settings, int(steps * self.settings.calibration)

        def of_head() -> dict[str, Optimizer]:
            rate, decay = settings.rate, settings.weight_decay
            return main_optimizer(settings.optimizer, self.head.parameters(), rate, decay, settings.epsilon)

        def of_calibration() -> dict[str, Optimizer]:
            return {"main": Adam(self.calibration.parameters(), CALIBRATION_RATE, eps=settings.epsilon)}

        stages = [
            Stage.single("head", steps - last, of_head, self.head_loss),
            Stage.single("calibration", last, of_calibration, self.calibration_loss),
        ]
        return [stage for stage in stages if stage.steps]

    def _guess(self, lesson: Lesson) -> Guess:
        features = (self.encoder.remembered if self.settings.pool else self.encoder)(lesson.crop.picture)
        return self.head((features * lesson.channels).mul_(lesson.patches))

    def head_loss(self, lesson: Lesson, step: int) -> Losses:
        settings, guess = self.settings, self._guess(lesson)
        distances = _distances(guess, lesson)
        terms = {"likelihood": _mean(_surprise(distances, deviation(guess.doubt)), lesson)}
        if settings.distance:
            terms["distance"] = settings.distance * _mean(distances, lesson) / PATCH
        if settings.heatmap:
            terms["heatmap"] = settings.heatmap * _mean(self.head.cross_entropy(guess, lesson.crop.positions), lesson)
        return Losses(terms, {"pixels": _mean(distances, lesson)})

    def calibration_loss(self, lesson: Lesson, step: int) -> Losses:
        with torch.no_grad():
            guess = self._guess(lesson)
        distances = _distances(guess, lesson)
        surprise = _surprise(distances, self.calibration(guess))
        return Losses({"likelihood": _mean(surprise, lesson)}, {"pixels": _mean(distances, lesson)})

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {"passes": "one on the mask's box, and one on the points that it finds"} | scoring.PROTOCOL

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        outfits, cases = spread(captures, limit), {}
        for capture in outfits:
            for turn in range(limit // len(outfits)):
                with suppress(DataError):
                    frame, camera, _ = pick(capture, turn)
                    name, details = f"{capture.name}/{frame}/{camera}", {"outfit": capture.name, "frame": frame}
                    cases[name] = Case(name, details, partial(Labelled.read, capture, frame, camera))
        if not cases:
            raise UserError(f"{outfits[0].folder} has no pictures.")
        return list(cases.values())

    def mean_pose_in(self, box: Box) -> np.ndarray:
        return box[0] + self.mean_pose.cpu().numpy() * (box[1] - box[0])

    def evaluate(self, sample: Labelled, scorer: ImageScorer) -> Evaluation:
        box, known = sample.box, sample.known
        found, side = self.locate(sample.view.pixels, box, crops=1), float((box[1] - box[0]).max())
        is_keypoint, scores = np.arange(POINTS) < KEYPOINTS, dict[str, float | None]()
        for prefix, places in (("", found.places), ("mean_pose/", self.mean_pose_in(box))):
            errors = np.linalg.norm(places - sample.places, axis=1)
            for name, part in (("keypoint", known & is_keypoint), ("landmark", known & ~is_keypoint)):
                if part.any():
                    scores |= {f"{prefix}{name}_{k}": v for k, v in scoring.accuracy(errors[part], side).items()}
            if not prefix:
                scores |= scoring.calibration(errors[known], found.deviations[known], side)
        return Evaluation(scores, None, overlay(sample.view.pixels, found, 384))

    # Inference

    @torch.no_grad()
    def _look(self, pixels: Pixels, windows: Sequence[AffineWindow]) -> Points:
        """The mean over the windows, each point weighted by its precision."""
        size = pixels.shape[1], pixels.shape[0]
        # Blurring a large photograph for every window would take longer than the network.
        step = min(max(int(0.5 / windows[0].scale), 1), *size)
        small = cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        enlarge = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])
        crops = np.stack([AffineWindow(w.affine @ enlarge, w.size).warped(small) for w in windows])
        guess = self.head(self.encoder(torch.from_numpy(crops).permute(0, 3, 1, 2).to(self.device)))
        found = guess.positions.cpu(), self.calibration(guess).cpu()
        require_finite("points", *found)
        positions, deviations = (tensor.numpy() for tensor in found)
        places = np.stack([window.outside(own) for window, own in zip(windows, positions, strict=True)])
        precisions = (np.array([[window.scale] for window in windows]) / deviations) ** 2
        mean = (places * precisions[..., None]).sum(0) / precisions.sum(0)[:, None]
        # Crops of one picture err together, so more of them do not make a point surer.
        return Points(mean, precisions.mean(0) ** -0.5, size)

    def _windows(self, found: Points, count: int) -> list[AffineWindow]:
        """Upright on the person, each with its patches falling differently."""
        size, roll, windows = self.settings.net.size, roll_of(found.places), []
        # Unsure points are drawn towards the middle, and would cut limbs off.
        reach = found.deviations[:, None] * [[[1, 1]], [[1, -1]], [[-1, 1]], [[-1, -1]]] / 2
        extent = (found.places + reach).reshape(-1, 2).clip(-0.5, np.subtract(found.picture, 0.5))
        for index in range(count):
            way = np.array([math.cos(index * GOLDEN_ANGLE), math.sin(index * GOLDEN_ANGLE)]) * (index > 0)
            window = AffineWindow.about(extent, size, MARGIN - 0.04, roll + 8 * way[0])
            windows.append(shifted(window, way * PATCH / 2 / size))
        return windows

    def locate(self, pixels: Pixels, box: Box | None = None, crops: int = 4) -> Points:
        """The points of the person in `box`, or of the most prominent one. Each pass chooses the next one's crop."""
        size, whole = self.settings.net.size, np.array([(0, 0), pixels.shape[1::-1]]) - 0.5
        window = AffineWindow.about(whole, size, 1) if box is None else AffineWindow.about(box, size, MARGIN)
        found = self._look(pixels, [window])
        for count in [1, 1] * (box is None) + [crops]:
            found = self._look(pixels, self._windows(found, count))
        return found

    def predict(self, request: LandmarkRequest) -> Outputs:
        paths = picture_files(request.input)
        if not 1 <= len(paths) <= MOST_PICTURES:
            raise UserError(f"input= takes 1 to {MOST_PICTURES} photos, not {len(paths)}.")
        documents, outputs = [], Outputs()
        for name, path in zip(distinct_names(paths), progress(paths, "landmarks", leave=False), strict=True):
            pixels, box = read_image(path), None
            if request.box:
                box = np.reshape(request.box, (2, 2)).clip(0, pixels.shape[1::-1]) - 0.5
                if (box[1] - box[0]).min() < 1:
                    raise UserError(f"box= covers no pixel of {path}, which is {pixels.shape[1]}x{pixels.shape[0]}.")
            found = self.locate(pixels, box, request.crops)
            documents.append({"file": str(path), "overlay": f"overlays/{name}.jpg"} | found.document())
            outputs[f"overlays/{name}.jpg"] = overlay(pixels, found, OVERLAY_SIDE)
        return {"landmarks.json": {"columns": ["x", "y", "sigma", "confidence"], "pictures": documents}, **outputs}

    def example(self, capture: Capture) -> LandmarkRequest:
        frame, camera, _ = pick(capture, 0)
        return LandmarkRequest(input=(str(capture.image_file(frame, camera)),))
