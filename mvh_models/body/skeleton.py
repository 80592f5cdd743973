"""The 55 joints of SMPL-X, whose first 22 are also SMPL's."""

_SIDES = ("left", "right")
FINGERS = ("index", "middle", "pinky", "ring", "thumb")

_PARENT_OF: dict[str, str | None] = {
    "pelvis": None,
    **{f"{side}_hip": "pelvis" for side in _SIDES},
    "spine1": "pelvis",
    **{f"{side}_knee": f"{side}_hip" for side in _SIDES},
    "spine2": "spine1",
    **{f"{side}_ankle": f"{side}_knee" for side in _SIDES},
    "spine3": "spine2",
    **{f"{side}_foot": f"{side}_ankle" for side in _SIDES},
    "neck": "spine3",
    **{f"{side}_collar": "spine3" for side in _SIDES},
    "head": "neck",
    **{f"{side}_shoulder": f"{side}_collar" for side in _SIDES},
    **{f"{side}_elbow": f"{side}_shoulder" for side in _SIDES},
    **{f"{side}_wrist": f"{side}_elbow" for side in _SIDES},
    "jaw": "head",
    **{f"{side}_eye": "head" for side in _SIDES},
    **{
        f"{side}_{finger}{bone}": f"{side}_{finger}{bone - 1}" if bone > 1 else f"{side}_wrist"
        for side in _SIDES
        for finger in FINGERS
        for bone in (1, 2, 3)
    },
}

JOINT = {name: index for index, name in enumerate(_PARENT_OF)}
PARENTS = [-1 if parent is None else JOINT[parent] for parent in _PARENT_OF.values()]
BODY_JOINTS = 22
