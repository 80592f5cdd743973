"""Fitting one body to a sequence of 3D keypoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.annotate.markers import Markers
from mvh_models.annotate.priors import PosePrior
from mvh_models.body.model import Body, BodyParams
from mvh_models.body.skeleton import JOINT
from mvh_models.data.openpose import TRUNK
from mvh_models.data.views import spread

SOFT = 0.02
"""Metres of error from which a keypoint pulls no harder. Terms are weighed against the square of this."""
CHUNK, OVERLAP, SHAPE_FRAMES = 300, 8, 60
LATENT_ROUNDS, FREE_ROUNDS = 40, 120
SHAPE, LATENT, NEAR_PRIOR, NEAR_REST, LIMITS = 0.3, 0.03, 0.5, 0.3, 100.0
SHAKE, SPIN = 10.0, 5.0
"""An acceleration of a keypoint in m/s², and a joint's speed in radians a second, that cost as much as SOFT."""
HINGES = {"left_knee": (0, 1), "right_knee": (0, 1), "left_elbow": (1, -1), "right_elbow": (1, 1)}
"""The axis of each, and the sign with which it bends."""
STIFF = [JOINT[name] - 1 for name in JOINT if name.endswith(("foot", "wrist"))]
"""No keypoint says where these point."""


@dataclass(frozen=True)
class Fit:
    params: BodyParams
    keypoints: Float[Tensor, "n 25 3"]


def bends(pose: Float[Tensor, "n 21 3"]) -> Float[Tensor, "n 4"]:
    """Radians by which the knees and elbows are bent; negative for backwards."""
    return torch.stack([sign * pose[:, JOINT[name] - 1, axis] for name, (axis, sign) in HINGES.items()], 1)


def _unnatural(pose: Float[Tensor, "n 21 3"]) -> Tensor:
    """Hinges that bend backwards or sideways."""
    sideways = pose[:, [JOINT[name] - 1 for name in HINGES], 2].abs()
    return (0.08 - bends(pose)).relu().square().sum() + 0.1 * (sideways - 0.15).relu().square().sum()


def _minimise(loss: Callable[[], Tensor], unknowns: Sequence[Tensor], rounds: int) -> None:
    optimizer = torch.optim.LBFGS(
        [x.requires_grad_() for x in unknowns], 1, rounds, history_size=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    optimizer.step(closure)
    for unknown in unknowns:
        unknown.requires_grad_(False)


def _filled(keypoints: Float[Tensor, "n 25 4"], times: Tensor) -> Float[Tensor, "n 25 3"]:
    """Missing keypoints are interpolated in time, for a first guess."""
    filled = keypoints[..., :3].numpy().copy()
    for track, known in zip(filled.swapaxes(0, 1), (keypoints[..., 3] > 0).numpy().T, strict=True):
        for axis in range(3) if known.any() else ():
            track[:, axis] = np.interp(times, times[known], track[known, axis])
    return torch.from_numpy(filled)


@dataclass(frozen=True)
class _Problem:
    markers: Markers
    prior: PosePrior | None
    keypoints: Float[Tensor, "n 25 4"]
    guess: Float[Tensor, "n 25 3"]
    times: Float[Tensor, "n"]

    def _misfit(self, betas: Tensor, rotations: Tensor, transl: Tensor) -> Tensor:
        """Smoothness compares matrices, so a turn through 180 degrees is like any other."""
        points, pauses = self.markers(betas, rotations, transl), self.times.diff()[:, None, None]
        errors = ((points - self.keypoints[..., :3]) / SOFT).square().sum(2)
        accelerations = (points.diff(dim=0) / pauses).diff(dim=0) / pauses[1:] / SHAKE
        spins = rotations.flatten(2).diff(dim=0) / pauses / SPIN
        smooth = (1 + accelerations.square().sum(2)).sqrt().sum() * 0.2 + 0.1 * spins.square().sum()
        return (
            2 * (self.keypoints[..., 3] * (1 + errors).sqrt()).sum()
            + smooth
            + SHAPE * len(points) * betas.square().sum()
        )

    def solve(self, betas: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Shape, rotations and shifts. The trunk gives the start; then the prior's latents move, then each joint."""
        count, zero = len(self.times), torch.zeros(self.markers.shapes)
        rest = self.markers(zero, torch.eye(3).expand(1, 22, 3, 3), torch.zeros(1, 3))[0]
        pelvis = self.markers.joints[0, :, 0]
        start, shift = roma.rigid_points_registration(
            (rest[TRUNK] - pelvis).expand(count, -1, -1), self.guess[:, TRUNK]
        )
        turn, move = torch.zeros(count, 3), torch.zeros(count, 3)
        shape = zero if betas is None else betas
        shared = [turn, move, *[shape] * (betas is None)]

        # Steps of like effect in every unknown let L-BFGS settle in few rounds.
        def whole(pose: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            root = start @ roma.rotvec_to_rotmat(0.3 * turn)
            return (
                shape * 10 / count**0.5 if betas is None else shape,
                torch.cat([root[:, None], pose], 1),
                shift - pelvis + 0.1 * move,
            )

        held, weight = torch.zeros(count, 21, 3), NEAR_REST
        if prior := self.prior:
            z = torch.zeros(count, prior.size)
            _minimise(
                lambda: self._misfit(*whole(prior.decode(3 * z))) + LATENT * (3 * z).square().sum(),
                [z, *shared],
                LATENT_ROUNDS,
            )
            held, weight = roma.rotmat_to_rotvec(prior.decode(3 * z)), NEAR_PRIOR
        held[:, STIFF] = 0
        pose = held.clone()

        def free() -> Tensor:
            near = weight * (pose - held).square().sum() + LIMITS * _unnatural(pose)
            return self._misfit(*whole(roma.rotvec_to_rotmat(pose))) + near

        _minimise(free, [pose, *shared], FREE_ROUNDS + LATENT_ROUNDS * (prior is None))
        return whole(roma.rotvec_to_rotmat(pose))


def fit_body(body: Body, prior: PosePrior | None, keypoints: Float[Tensor, "n 25 4"], times: Float[Tensor, "n"]) -> Fit:
    """`times` are in seconds. A long sequence gets its shape from a sample, and its poses in overlapping pieces."""
    markers, guess, count = Markers(body), _filled(keypoints, times), len(times)

    def problem(rows: slice | list[int]) -> _Problem:
        return _Problem(markers, prior, keypoints[rows], guess[rows], times[rows])

    betas = problem(spread(range(count), SHAPE_FRAMES)).solve(None)[0] if count > CHUNK else None
    pieces = []
    for first in range(0, count, CHUNK):
        lead = min(first, OVERLAP)
        betas, *motion = problem(slice(first - lead, first + CHUNK + OVERLAP)).solve(betas)
        pieces.append([part[lead : lead + CHUNK] for part in motion])
    assert betas is not None
    rotations, transl = (torch.cat(parts) for parts in zip(*pieces, strict=True))
    angles = roma.rotmat_to_rotvec(rotations)
    params = BodyParams(body.name, betas.expand(count, -1), angles[:, 0], angles[:, 1:].flatten(1), transl)
    return Fit(params, markers(betas, rotations, transl))
