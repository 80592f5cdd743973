"""Skeletons as trees of joints."""

from dataclasses import dataclass

from mvh_models.body.keypoints import PARENTS

MOST_JOINTS = 150
NECK, HIPS = 1, 8
"""Of BODY_25, whose root here is the neck, as a picture shows it more often than the hips."""


@dataclass(frozen=True)
class Layout:
    parents: tuple[int, ...]
    """The root is its own parent."""
    sides: tuple[tuple[int, int], ...] = ()
    """Pairs of joints that change places in a mirror; the first ones are all on one side."""
    optional: tuple[tuple[int, ...], ...] = ()
    """Joints that detectors tend to miss together."""

    def depth(self, joint: int) -> int:
        """Bones between a joint and the root."""
        for bones in range(len(self.parents)):
            if self.parents[joint] == joint:
                return bones
            joint = self.parents[joint]
        raise ValueError("the parents form a loop")

    @property
    def mirrored(self) -> list[int]:
        twins = dict(self.sides) | {right: left for left, right in self.sides}
        return [twins.get(joint, joint) for joint in range(len(self.parents))]


NAMED = {
    "body_25": Layout(
        tuple(NECK if joint in (NECK, HIPS) else parent for joint, parent in enumerate(PARENTS)),
        ((2, 5), (3, 6), (4, 7), (9, 12), (10, 13), (11, 14), (15, 16), (17, 18), (22, 19), (23, 20), (24, 21)),
        ((0, 15, 16), (15, 17), (16, 18), (19, 20, 21, 22, 23, 24)),
    ),
    "nw_ucla": Layout(
        (1, 2, 2, 2, 2, 4, 5, 6, 2, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18),
        tuple((joint, joint + 4) for joint in (4, 5, 6, 7, 12, 13, 14, 15)),
    ),
}


def parse_layout(text: str) -> Layout:
    """A name, or each joint's parent, from 0, with -1 for the root."""
    if text in NAMED:
        return NAMED[text]
    words = text.strip("[]() ").replace(",", " ").split()
    if not 2 <= len(words) <= MOST_JOINTS or not set(words) <= set(map(str, range(-1, len(words)))):
        raise ValueError(f"give {' or '.join(NAMED)}, or the parents of 2 to {MOST_JOINTS} joints, like -1,0,1,1")
    layout = Layout(tuple(joint if word == "-1" else int(word) for joint, word in enumerate(words)))
    if [layout.depth(joint) for joint in range(len(words))].count(0) != 1:
        raise ValueError("only one joint can be the root")
    return layout
