"""The landmark network's errors on real photographs, beside the mean pose stretched to the same box.

    python -m benchmarks.landmark_errors [--pose2sim DIR] [--coco DIR] [--checkpoint landmarks] [--overlays FILE]

--pose2sim is a trial with videos/, a calibration in TOML and a BODY_25B triangulation in pose-3d/. Its points are
projected into every tenth frame, and their box, a tenth larger, is the person's. --coco holds pictures and one JSON
file of keypoints; every person with labelled keypoints counts. Errors are in per cent of the box's longer side.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mvh_models
from mvh_models.annotate.rig import read_rig
from mvh_models.annotate.triangulation import projected, triangulate
from mvh_models.annotate.videos import open_recordings
from mvh_models.data.openpose import PLACES
from mvh_models.families.landmarks import scoring
from mvh_models.families.landmarks.family import Landmarks
from mvh_models.families.landmarks.overlay import overlay
from mvh_models.families.landmarks.points import Points
from mvh_models.io.images import read_image, write_image
from mvh_models.render.sheet import in_rows

MARKERS = [9, 10, 11, 22, 23, 24, 12, 13, 14, 19, 20, 21, 0, 2, 3, 4, 5, 6, 7]
"""The TRC file's markers in BODY_25, without the two that it lacks."""
NECK_AND_CROWN = [12, 13]
FRAMES = range(5, 100, 10)


@dataclass(frozen=True)
class Person:
    pixels: np.ndarray
    box: np.ndarray
    joints: np.ndarray
    places: np.ndarray
    """Of those BODY_25 joints."""


class Trial:
    def __init__(self, folder: Path) -> None:
        self.recordings = open_recordings(str(folder / "videos"))
        self.projections = np.stack([lens.projection for lens in read_rig(str(folder), self.recordings)])
        table = np.loadtxt(next(folder.glob("pose-3d/*.trc")), skiprows=5)[:, 2:]
        self.markers = table.reshape(-1, 21, 3)[..., [2, 0, 1]]

    def people(self) -> Iterator[Person]:
        """Like the reference, this leaves the lenses' slight distortion alone."""
        for view, recording in enumerate(self.recordings):
            for frame, pixels in recording.read(FRAMES):
                places = projected(self.projections, self.markers[frame])[:, view]
                low, high = places.min(0), places.max(0)
                box = np.stack([low - (high - low) / 20, high + (high - low) / 20])
                yield Person(pixels, box, np.array(MARKERS), np.delete(places, NECK_AND_CROWN, 0))

    def report_in_space(self, found: list[Points]) -> None:
        keypoints = np.reshape([one.keypoints[MARKERS] for one in found], (len(self.recordings), len(FRAMES), -1, 3))
        points = triangulate(self.projections, keypoints.transpose(1, 2, 0, 3))
        errors = np.linalg.norm(points[..., :3] - np.delete(self.markers[FRAMES], NECK_AND_CROWN, 1), axis=2)
        solved = points[..., 3] > 0
        print(
            f"  triangulated: {solved.mean():.0%} of the joints, median {1000 * np.median(errors[solved]):.0f} mm off"
        )


def coco_people(folder: Path) -> Iterator[Person]:
    content = json.loads(next(folder.glob("*.json")).read_bytes())
    files = {picture["id"]: folder / picture["file_name"] for picture in content["images"]}
    for person in content["annotations"]:
        keypoints, (corner, sides) = np.reshape(person["keypoints"], (17, 3)), np.reshape(person["bbox"], (2, 2))
        if (labelled := keypoints[:, 2] > 0).any():
            box, joints = np.stack([corner, corner + sides]) - 0.5, np.array(PLACES["coco_17"])[labelled]
            yield Person(read_image(files[person["image_id"]]), box, joints, keypoints[labelled, :2])


def report(name: str, people: list[Person], places: list[np.ndarray], found: list[Points] | None = None) -> None:
    sides = np.concatenate([np.full(len(one.joints), np.ptp(one.box, axis=0).max()) for one in people])
    misses = [own[one.joints] - one.places for one, own in zip(people, places, strict=True)]
    errors = np.linalg.norm(np.concatenate(misses), axis=1)
    scores = scoring.accuracy(errors / sides, 1)
    scores |= {"median": 100 * np.median(errors / sides), "median_px": np.median(errors)}
    if found:
        deviations = np.concatenate([own.deviations[one.joints] for one, own in zip(people, found, strict=True)])
        scores |= scoring.calibration(errors / sides, deviations / sides, 1)
    print(f"  {name}: " + ", ".join(f"{key} {value:.2f}" for key, value in scores.items()), flush=True)


def measure(model: Landmarks, title: str, people: list[Person]) -> list[Points]:
    print(f"{title}: {len(people)} people, {sum(len(one.joints) for one in people)} keypoints")
    found = [model.locate(one.pixels, one.box) for one in people]
    report("from the box", people, [one.places for one in found], found)
    report("mean pose", people, [model.mean_pose_in(one.box) for one in people])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pose2sim", type=Path)
    parser.add_argument("--coco", type=Path)
    parser.add_argument("--checkpoint", default="landmarks")
    parser.add_argument("--overlays", type=Path, help="write a sheet of some of the results")
    options = parser.parse_args()
    model, shown = mvh_models.load(options.checkpoint), []
    assert isinstance(model, Landmarks)
    if options.pose2sim:
        trial = Trial(options.pose2sim)
        people = list(trial.people())
        found = measure(model, "Pose2Sim", people)
        trial.report_in_space(found)
        unaided = [model.locate(one.pixels) for one in people]
        report("from the whole picture", people, [one.places for one in unaided], unaided)
        shown += [*zip(people, found, strict=True)][::3]
    if options.coco:
        people = list(coco_people(options.coco))
        shown += zip(people, measure(model, "COCO", people), strict=True)
    if options.overlays:
        tiles = []
        for person, points in shown:
            scale = 1024 / max(points.picture)
            (left, top), (right, bottom) = (person.box * scale + [[-20], [20]]).clip(0).astype(int)
            tiles.append(overlay(person.pixels, points, 1024)[:, top:bottom, left:right])
        write_image(options.overlays, in_rows(tiles))


if __name__ == "__main__":
    main()
