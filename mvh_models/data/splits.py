"""Training, validation and test sets that share no outfit."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from mvh_models.data.capture import Capture
from mvh_models.errors import UserError

TEST_SHARE = 0.1
VALIDATION_SHARE = 0.05


@dataclass(frozen=True)
class Splits:
    train: Sequence[Capture]
    validation: Sequence[Capture]
    test: Sequence[Capture]

    def limited(self, outfits: int | None) -> "Splits":
        if outfits is not None and outfits > len(self.train):
            raise UserError(f"data.outfits={outfits}, but there are only {len(self.train)} training outfits.")
        return replace(self, train=self.train[:outfits])


def with_frames(capture: Capture, frames: Sequence[str]) -> Capture:
    part = copy(capture)
    part.frames = tuple(frames)
    return part


def without_depth(captures: Sequence[Capture]) -> list[Capture]:
    """Copies that leave their depth maps unread."""
    copies = [copy(capture) for capture in captures]
    for capture in copies:
        capture.depth_folder = None
    return copies


def _cut_tail(items: Sequence[Capture], share: float) -> tuple[Sequence[Capture], Sequence[Capture]]:
    """Whole persons are held out, and as one block: where persons are unknown, their outfits tend to be neighbours."""
    persons = list(dict.fromkeys(item.person for item in items))
    held_out = set(persons[-max(round(len(persons) * share), 1) :] if len(persons) > 1 else ())
    return [item for item in items if item.person not in held_out], [item for item in items if item.person in held_out]


def split_captures(captures: Sequence[Capture]) -> Splits:
    """The official test set if there is one, else the last tenth. A lone outfit holds out its last fifth of frames."""
    if len(captures) == 1:
        capture, frames = captures[0], captures[0].frames
        kept = len(frames) - max(round(len(frames) / 5), 1)
        train = [with_frames(capture, frames[:kept])] if kept > 0 and capture.split != "test" else []
        return Splits(train, [], [with_frames(capture, frames[kept:])])
    test: Sequence[Capture] = [capture for capture in captures if capture.split == "test"]
    rest: Sequence[Capture] = [capture for capture in captures if capture.split != "test"]
    if test:
        tested = {capture.person for capture in test}
        rest = [capture for capture in rest if capture.person not in tested]
    else:
        rest, test = _cut_tail(rest, TEST_SHARE)
    if not test:  # All outfits are one person's.
        rest, test = rest[:-1], rest[-1:]
    rest, validation = _cut_tail(rest, VALIDATION_SHARE)
    # In this order any first N outfits are a fair sample, and smaller sets nest inside larger ones.
    return Splits(sorted(rest, key=lambda c: hashlib.sha256(c.name.encode()).digest()), validation, test)
