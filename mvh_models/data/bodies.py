"""The posed body of a frame, for models whose conditions must line up with the pictures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import roma
import torch
from torch.nn.functional import pad

from mvh_models.body.model import SOURCES, Body, BodyParams, PosedBody, find_body_file, load_body
from mvh_models.config import BodySettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.errors import DataError, UserError

REST_PELVIS = {"smplx": (0.0, -0.35, 0.01), "smpl": (0.0, -0.22, 0.03)}
"""Metres from each model's origin to the pelvis of its mean shape, to a centimetre."""
PROBED_OUTFITS, PROBED_FRAMES = 50, 8
BODY_ANGLES, HAND_ANGLES = 63, 45


def on_body(fit: BodyParams, model: str) -> BodyParams:
    """The fit's joint angles and pelvis position. Shape, expression and PCA hands mean nothing without its files."""
    if fit.model == model:
        return fit
    if fit.model == "open":
        pelvis = load_body().joint_regressor[0] @ load_body().template
    else:
        pelvis = fit.transl.new_tensor(REST_PELVIS[fit.model])
    shift = {"smplx": pelvis, "origin": roma.rotvec_to_rotmat(fit.global_orient) @ pelvis, "pelvis": 0 * pelvis}
    left, right = (
        hand if hand is not None and hand.shape[1] == HAND_ANGLES else None
        for hand in (fit.left_hand_pose, fit.right_hand_pose)
    )
    return BodyParams(
        model,
        betas=torch.zeros_like(fit.betas[:, :1]),
        global_orient=fit.global_orient,
        body_pose=pad(fit.body_pose[:, :BODY_ANGLES], (0, 6 * (model == "smpl"))),
        transl=fit.transl + shift[fit.anchor],
        left_hand_pose=left,
        right_hand_pose=right,
        jaw_pose=fit.jaw_pose,
        anchor="pelvis",
    )


@dataclass(frozen=True)
class FittedBodies:
    body: Body
    """Every frame is posed on this one, so its faces and skinning weights hold for all."""
    stand_in: bool
    notes: Sequence[str] = ()
    """What the user should know."""

    def params(self, capture: Capture, frame: str) -> BodyParams:
        """The frame's parameters for `body`, with `transl` as `smplx` takes it."""
        where = f"Frame {frame} of {capture.folder}"
        if (fit := capture.body(frame)) is None:
            raise DataError(f"{where} has no body fit, or one that failed.")
        if self.stand_in and fit.model in REST_PELVIS:
            fit = on_body(fit, "open")
        if fit.model != self.body.name:
            raise DataError(f"{where} is fitted with the {fit.model} body, and the others with {self.body.name}.")
        return self.body.standardised(fit)

    def posed(self, capture: Capture, frame: str) -> PosedBody:
        """One row of vertices and joints, in the capture's world."""
        return self.body(self.params(capture, frame))


def _fitted_model(capture: Capture) -> str | None:
    with suppress(DataError):  # Training skips and counts such an outfit.
        fits = filter(None, map(capture.body, spread(capture.frames, PROBED_FRAMES)))
        return next((fit.model for fit in fits), None)
    return None


def fitted_bodies(captures: Sequence[Capture], settings: BodySettings) -> FittedBodies:
    """Refuses captures whose fits cannot be posed, judging by a sample of them."""
    models = sorted(set(filter(None, map(_fitted_model, spread(captures, PROBED_OUTFITS)))))
    if not models:
        raise UserError("This model needs a fitted body for each frame, and data.root has none. Add SMPL(-X) fits.")
    if models == ["open"]:
        return FittedBodies(load_body(), settings.stand_in)
    if settings.stand_in:
        note = "The open body stands in for the fits: poses are kept, but shape, expression and PCA hands are not."
        return FittedBodies(load_body(), True, [note])
    remedy = "body.stand_in=true poses the open body instead, which misses the person by several centimetres."
    if len(models) > 1:
        raise UserError(f"data.root mixes fits of the bodies {' and '.join(models)}. Keep one kind; {remedy}")
    (model,) = models
    if model in SOURCES and not (settings.models and find_body_file(model, settings.models)):
        raise UserError(
            f"This model lines a body up with the pictures, and their fits need {model.upper()}_NEUTRAL.npz or .pkl. "
            f"Get it from {SOURCES[model]} and set body.models=DIR; {remedy}"
        )
    return FittedBodies(load_body(model, settings.models), False)
