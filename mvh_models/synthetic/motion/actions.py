"""Everyday actions as key poses."""

from dataclasses import dataclass, replace
from typing import Any

from mvh_models.synthetic.motion.keys import Arm, Key, Leg


@dataclass(frozen=True)
class Action:
    seconds: float
    keys: tuple[Key, ...]
    """Evenly spaced in time."""
    turn: float = 0
    """Degrees that the body turns on the spot."""


def both(arms: Arm = Arm(), legs: Leg = Leg(), **trunk: Any) -> Key:  # noqa: B008
    return Key(arms, arms, legs, legs, **trunk)


STAND = Key()


def _held(seconds: float, *keys: Key) -> Action:
    """From standing, through `keys`, and back."""
    return Action(seconds, (STAND, *keys, STAND))


def _cycle(seconds: float, *keys: Key) -> Action:
    """`keys` and then their mirror image, twice over, on the spot."""
    stride = (*keys, *(key.swapped() for key in keys))
    return Action(seconds, (*stride, *stride, keys[0]))


ON_HIP, AHEAD, OVERHEAD = Arm(0.12, -0.31, 0.06, grip=1.8), Arm(0.02, -0.03, 0.48, -60), Arm(0.1, 0.47, 0.06, grip=0.1)
LEVEL, GUARD, ON_KNEE = Arm(0.48, 0, 0.03, grip=0.1), Arm(-0.04, -0.02, 0.24, grip=2), Arm(0, -0.27, 0.3, -70)
PUMPING = Arm(0.1, -0.3, -0.03, grip=1.6), Arm(-0.02, -0.12, 0.27, grip=1.6)
JOGGING = Arm(0.08, -0.25, 0.17, grip=1.6)
A_POSE = both(Arm(0.33, -0.36, 0.03, grip=0.2), Leg(spread=4))
SQUAT = both(AHEAD, Leg(85, 118, 10, 12), lean=28, bend=12, nod=-25)
CROUCH = both(ON_KNEE, Leg(100, 135, 12), lean=28, bend=22, nod=-20)
SEATED = both(ON_KNEE, Leg(86, 88, 7), lean=-5, bend=10)
ON_FLOOR = both(ON_KNEE, Leg(99, 14, 6, toe=20), lean=-25, bend=38)
LYING = both(Arm(0.17, -0.45, 0.02), Leg(91.5, 3, 4, toe=25), lean=-90, nod=-6)
ONE_KNEE = Key(ON_KNEE, Arm(), Leg(97, 97), Leg(-4, 96, toe=10), lean=4)
KNEELING = both(Arm(0.11, -0.45, 0.12), Leg(8, 96, 3, 0, toe=62), lean=3)
STOOP = Key(Arm(0.03, -0.15, 0.46), Arm(0.14, -0.1, 0.36), Leg(34, 46), Leg(28, 50), lean=58, bend=32, nod=-18)
WAVING = Key(Arm(0.3, 0.2, 0.12, -50, 0)), Key(Arm(0.14, 0.24, 0.14, -50, 0))
CLAPPING = both(Arm(0.04, -0.17, 0.3, grip=0)), both(Arm(-0.08, -0.17, 0.32, grip=0))
SIP, CUP = Key(Arm(-0.1, 0.08, 0.21, grip=1.1), nod=-14), Key(Arm(-0.04, -0.2, 0.27, grip=1.1), nod=8)
PHONE = Key(Arm(-0.04, 0.1, 0.13, 30, 0.9), ON_HIP, look=-10)
READING = both(Arm(-0.07, -0.2, 0.27, 50, 0.7), nod=32, bend=5)
POINTING = Key(Arm(0.25, 0.08, 0.42, -50, 0.9), look=30, twist=10)
FOLDED = Key(Arm(-0.17, -0.13, 0.27), Arm(-0.17, -0.22, 0.26), Leg(5, 12, 5))
STAR, SPRING = both(Arm(0.3, 0.38, 0.03, grip=0), Leg(5, 12, 16)), both(LEVEL, Leg(spread=8, toe=25), hop=0.08)
BOWED = both(Arm(0.08, -0.38, 0.28), Leg(6, 2), lean=36, bend=18, nod=12)
LUNGE = Key(ON_HIP, ON_HIP, Leg(64, 70), Leg(-24, 48), lean=6)
PUNCH = Key(Arm(0.03, 0.02, 0.48, -70, 2), GUARD, Leg(18, 20, 6), Leg(-10, 14, 6), twist=-28, look=24)
SIDE_BEND = Key(ON_HIP, Arm(-0.1, 0.44, 0.05), Leg(spread=9), Leg(spread=9), side=36)
BALANCE = Key(LEVEL, LEVEL, Leg(78, 100, toe=25), Leg(3, 8, -3))

ACTIONS = {
    "a_pose_turn": Action(6, (A_POSE, A_POSE), turn=360),
    "stand": Action(4, (Key(lead_leg=Leg(8, 16, 4), look=20), STAND, Key(other_leg=Leg(6, 14, 5), look=-25, side=3))),
    "walk": _cycle(
        2.3,
        Key(Arm(0.1, -0.45, -0.13), Arm(0.07, -0.4, 0.21), Leg(25, 6, -1, toe=-5), Leg(-16, 14, -1, toe=-5), lean=3),
        Key(lead_leg=Leg(2, 8, -1), other_leg=Leg(20, 58, 0, toe=5), lean=3),
    ),
    "run": _cycle(
        1.5,
        Key(*PUMPING, Leg(48, 45, -1, toe=0), Leg(-24, 50, -1, toe=22), lean=10, twist=10, hop=0.07),
        Key(JOGGING, JOGGING, Leg(22, 40, -1), Leg(16, 100, 0, toe=15), lean=12),
    ),
    "march": _cycle(3, Key(*PUMPING, Leg(75, 88, toe=10)), STAND),
    "jump": _held(
        1.8, replace(SQUAT, lead_arm=Arm(), other_arm=Arm()), both(STAR.lead_arm, Leg(8, 22, toe=35), hop=0.16), SQUAT
    ),
    "jumping_jacks": _held(2.2, SPRING, STAR, SPRING, STAND, SPRING, STAR, SPRING),
    "wave": _held(3, *WAVING, *WAVING, WAVING[0]),
    "clap": _held(2.5, *CLAPPING, *CLAPPING, *CLAPPING),
    "drink": _held(4, CUP, SIP, SIP, CUP),
    "phone_call": _held(5, PHONE, replace(PHONE, look=20, nod=10), PHONE),
    "read": _held(5, READING, replace(READING, look=10), READING),
    "point": _held(3, POINTING, POINTING),
    "fold_arms": _held(4, FOLDED, replace(FOLDED, look=25), FOLDED),
    "hands_on_hips": _held(4, both(ON_HIP, Leg(spread=6)), both(ON_HIP, Leg(spread=6), look=30), both(ON_HIP)),
    "stretch": _held(4, both(LEVEL), both(OVERHEAD, bend=-10, nod=-15), both(OVERHEAD), both(LEVEL)),
    "side_bend": _held(5, SIDE_BEND, both(LEVEL, Leg(spread=9)), SIDE_BEND.swapped()),
    "twist": _cycle(5, both(LEVEL, Leg(spread=8), twist=48, look=20)),
    "bow": _held(3, BOWED, BOWED),
    "pick_up": _held(3.5, STOOP, STOOP, CUP),
    "squat": _held(4, SQUAT, both(AHEAD, Leg(spread=8)), SQUAT),
    "lunge": _held(4, LUNGE, both(ON_HIP), LUNGE.swapped()),
    "kick": _held(
        1.8,
        Key(GUARD, GUARD, Leg(-22, 60, toe=25), Leg(8, 14)),
        Key(Arm(0.25, -0.35, -0.12), GUARD, Leg(78, 12, toe=25), Leg(0, 12), lean=-16, bend=12),
        Key(GUARD, GUARD, Leg(50, 80, toe=20)),
    ),
    "punch": _held(2.4, both(GUARD), PUNCH, both(GUARD), PUNCH.swapped(), both(GUARD)),
    "throw": _held(
        2,
        Key(Arm(0.22, 0.2, -0.08, grip=1.2), AHEAD, Leg(-12, 10), Leg(20, 14), twist=35, look=-30, bend=-8),
        Key(Arm(0, 0.15, 0.45), Arm(), Leg(-20, 25), Leg(28, 28), twist=-25, lean=16),
    ),
    "balance": _held(4, BALANCE, replace(BALANCE, side=-8), BALANCE),
    "sit_down": Action(4, (STAND, both(ON_KNEE, Leg(55, 66, 5), lean=28), SEATED, replace(SEATED, look=25))),
    "sit_on_floor": Action(5, (STAND, CROUCH, ON_FLOOR, replace(ON_FLOOR, lead_leg=Leg(146, 95, 8), look=20))),
    "kneel": Action(5, (STAND, ONE_KNEE, ONE_KNEE, KNEELING, KNEELING)),
    "lie_down": Action(6, (STAND, CROUCH, ON_FLOOR, LYING, replace(LYING, lead_leg=Leg(142, 96, 4, toe=35)))),
}
