"""Which of the people in each picture is the performer: the one whom most cameras agree on, nearest their aim."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import torch
from jaxtyping import Float

from mvh_models.annotate.rig import Lens
from mvh_models.annotate.triangulation import TOLERANCE, Projections, linear, misses
from mvh_models.data.openpose import CONFIDENT, People, extent
from mvh_models.data.views import spread
from mvh_models.geometry.camera import nearest_point

MOST_PAIRS, MOST_PEOPLE, FEWEST_JOINTS = 24, 6, 5
AGREEMENT = 3 * TOLERANCE
STRIDE, SPEED, FARTHEST = 0.3, 3.0, 1.2
"""A person may have moved these metres, and these metres a second more, but never farther than the last."""
FORGOTTEN = 1.0
"""Seconds after which a person who is not seen has left."""
STAGE = 2.0
"""Metres from the cameras' aim at which a person counts half."""


@dataclass(frozen=True)
class Sighting:
    moment: int
    keypoints: Float[np.ndarray, "views 25 3"]
    centre: Float[np.ndarray, "3"]
    support: float


def _median(errors: np.ndarray, valid: np.ndarray) -> np.ndarray:
    ordered, counts = np.sort(np.where(valid, errors, np.inf), -1), valid.sum(-1)
    return np.where(counts >= FEWEST_JOINTS, np.take_along_axis(ordered, counts[..., None] // 2, -1)[..., 0], np.inf)


def _sightings(moment: int, projections: Projections, found: Sequence[People]) -> list[Sighting]:
    """Every two detections propose a person, whom the other views then join. The best take their detections first."""
    views = len(found)
    table = np.zeros((views, MOST_PEOPLE, 25, 3))
    for view, people in enumerate(found):
        for slot, person in enumerate(sorted(people, key=extent, reverse=True)[:MOST_PEOPLE]):
            table[view, slot] = person * (person[:, 2:] > CONFIDENT)
    counts = [min(len(people), MOST_PEOPLE) for people in found]
    pairs = spread(list(combinations(np.flatnonzero(counts), 2)), MOST_PAIRS)
    seeds = [(a, i, b, j) for a, b in pairs for i, j in product(range(counts[a]), range(counts[b]))]
    proposals = np.zeros((len(seeds), 25, views, 3))
    for row, (a, i, b, j) in zip(proposals, seeds, strict=True):
        row[:, a], row[:, b] = table[a, i], table[b, j]
    points, known = linear(projections, proposals[..., :2], proposals[..., 2]), (proposals[..., 2] > 0).sum(-1) == 2
    errors = misses(projections, points[:, None], table[..., :2].transpose(1, 2, 0, 3)).transpose(0, 3, 1, 2)
    errors = _median(errors, known[:, None, None] & (table[..., 2] > 0))
    worth, sightings = table[..., 2].sum(-1) * (1 - errors / AGREEMENT).clip(0), []
    while len(seeds) and (totals := worth.max(2).sum(1) * ((worth.max(2) > 0).sum(1) >= 2)).any():
        best = int(totals.argmax())
        members, joined = worth[best].argmax(1), worth[best].max(1) > 0
        keypoints = table[range(views), members] * joined[:, None, None]
        sightings.append(Sighting(moment, keypoints, np.median(points[best, known[best]], 0), float(totals[best])))
        worth[:, joined, members[joined]] = 0
    return sightings


def _tracks(sightings: Sequence[Sequence[Sighting]], times: Sequence[float]) -> list[list[Sighting]]:
    """Whoever was seen most lately has the first claim on a sighting."""
    tracks: list[list[Sighting]] = []
    live: list[list[Sighting]] = []
    for moment, present in enumerate(sightings):
        steps = [
            (times[moment] - times[track[-1].moment], float(np.linalg.norm(one.centre - track[-1].centre)), new, old)
            for (new, one), (old, track) in product(enumerate(present), enumerate(live))
        ]
        placed: set[int] = set()
        for pause, distance, new, old in sorted(steps):
            if new not in placed and live[old][-1].moment < moment and distance < min(STRIDE + SPEED * pause, FARTHEST):
                placed.add(new)
                live[old].append(present[new])
        begun = [[one] for new, one in enumerate(present) if new not in placed]
        tracks += begun
        live = [track for track in live if times[moment] - times[track[-1].moment] < FORGOTTEN] + begun
    return tracks


def find_performer(
    lenses: Sequence[Lens], found: Sequence[Sequence[People]], times: Sequence[float]
) -> Float[np.ndarray, "moments views 25 3"]:
    """From the people by view and moment, without distortion; zeros where the performer is not seen."""
    projections, poses = np.stack([lens.projection for lens in lenses]), np.linalg.inv([lens.pose for lens in lenses])
    aim = nearest_point(torch.tensor(poses[:, :3, 3]), torch.tensor(poses[:, :3, 2])).numpy()

    def merit(track: list[Sighting]) -> float:
        return sum(one.support / (1 + np.square((one.centre - aim) / STAGE).sum()) for one in track)

    sightings = [_sightings(moment, projections, people) for moment, people in enumerate(zip(*found, strict=True))]
    keypoints, taken = np.zeros((len(times), len(lenses), 25, 3)), set[int]()
    # After a gap the performer may return anywhere. Whoever was seen beside them is somebody else.
    for track in sorted(_tracks(sightings, times), key=merit, reverse=True):
        if taken.isdisjoint(moments := [one.moment for one in track]):
            taken.update(moments)
            keypoints[moments] = [one.keypoints for one in track]
    return keypoints
