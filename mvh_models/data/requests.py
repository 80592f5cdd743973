"""Opening the views that a user asks a model to run on."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.config import CaptureRequest
from mvh_models.data.calibration import axis_name
from mvh_models.data.capture import Capture, View
from mvh_models.data.discovery import open_captures
from mvh_models.data.views import SMALLEST_ANGLE, ViewChoice, angles_between, choose_views
from mvh_models.errors import UserError

WIDEST_ANGLE = 150.0
"""Views this far apart share no surface, and their rays do not fix the person's distance."""
TOLERANCE = 15.0


def requested_capture(request: CaptureRequest) -> Capture:
    if request.input is None:
        raise UserError("Give the capture to run on with input=FOLDER.")
    capture, *others = open_captures(request.input, depth="none", up=request.up)
    if others:
        raise UserError(f"input={request.input} holds {len(others) + 1} captures. Name one, such as {capture.folder}.")
    if not capture.frames:
        raise UserError(f"{capture.folder} has no pictures. Put them in images/CAMERA/.")
    if len(set(request.views)) < len(request.views):
        raise UserError(f"views={','.join(request.views)} names a camera twice.")
    return capture


def frame_named(capture: Capture, given: str) -> str:
    """5 means 000005."""
    if given in capture.frames:
        return given
    return next((name for name in capture.frames if name.lstrip("0") == given.lstrip("0")), given)


def requested_views(request: CaptureRequest) -> tuple[list[View], Float[Tensor, "3"]]:
    """The views, and the world's up direction."""
    capture = requested_capture(request)
    frame = capture.frames[0] if request.frame is None else frame_named(capture, request.frame)
    count, angle = min(request.usual_views[0], max(len(capture.cameras), 2)), request.usual_views[1]
    names = request.views or choose_views(capture, frame, count, (angle, angle), np.random.default_rng(0)).sources
    if not request.views or request.frame is None:
        print(f"Using frame={frame} views={','.join(names)}")
    return [capture.view(frame, name) for name in names], capture.up


def example_settings(choice: ViewChoice) -> dict[str, Any]:
    """The settings of a request for the sources of `choice`."""
    name = axis_name(choice.capture.up)
    return {"input": str(choice.capture.folder), "frame": choice.frame, "views": choice.sources, "up": name}


def check_source_angles(views: Sequence[View], trained: tuple[float, float]) -> None:
    """Refuse views from which depth cannot be had, and warn of angles unlike those of training."""
    angles = angles_between(torch.stack([view.camera.forward for view in views]))
    nearest = (angles + 360 * np.eye(len(views))).min(1)
    positions = torch.stack([view.camera.position for view in views])
    names = " and ".join(view.name for view in views)
    if nearest.min() > WIDEST_ANGLE or (nearest.min() < SMALLEST_ANGLE and torch.pdist(positions).min() < 0.1):
        raise UserError(f"{names} are {nearest.min():.0f} degrees apart, which gives no depth. Choose 45 to 90.")
    if unusual := [a for a in nearest if not trained[0] - TOLERANCE <= a <= trained[1] + TOLERANCE]:
        print(
            f"Note: of {names}, one is {unusual[0]:.0f} degrees from its nearest neighbour, and this model was "
            f"trained on {trained[0]:.0f} to {trained[1]:.0f}. Expect worse depth.",
            file=sys.stderr,
        )
