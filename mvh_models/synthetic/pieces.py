"""Pieces of a dressed person, and the two ways to make one: cut it from the body's surface, or loft it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mvh_models.body.skeleton import JOINT
from mvh_models.synthetic.figure import Figure, Points, pattern
from mvh_models.synthetic.paint import Field, Paint
from mvh_models.synthetic.traits import traits

Faces = Int[np.ndarray, "faces 3"]
Weights = Float[np.ndarray, "n 55"]
Transforms = Float[np.ndarray, "55 3 4"]
"""Each joint's motion from the T-pose."""


def skinned(points: Points, weights: Weights, transforms: Transforms) -> Points:
    blended = (weights @ transforms.reshape(-1, 12)).reshape(-1, 3, 4)
    return np.einsum("nab,nb->na", blended[..., :3], points) + blended[..., 3]


def skinning_rows(points: np.ndarray, weights: np.ndarray) -> Float[np.ndarray, "n 220"]:
    """Rows that skin the points when multiplied by one row of every joint's transform."""
    return np.einsum("nj,nk->njk", weights, np.insert(points, 3, 1, 1)).reshape(len(points), -1)


@dataclass(frozen=True, kw_only=True)
class Piece:
    points: Points
    weights: Weights
    surface: Float[np.ndarray, "n 5"]
    """What `paint` reads."""
    faces: Faces
    paint: Paint
    gloss: float = 0.02
    role: Literal["solid", "soft"] = "solid"
    """Solid pieces hold the person off the floor; soft ones spread on it."""
    from_body: sparse.csr_array | None = None
    """Its vertices as blends of the body's, for pieces that follow the face's expression."""

    def posed(self, transforms: Transforms, expression: Points) -> Points:
        moved = self.points if self.from_body is None else self.points + self.from_body @ expression
        return skinned(moved, self.weights, transforms)


def as_surface(points: np.ndarray, own: np.ndarray | None = None) -> Float[np.ndarray, "n 5"]:
    flat = points.reshape(-1, 3)
    return np.hstack([flat, np.zeros((len(flat), 2)) if own is None else own.reshape(-1, 2)]).astype(np.float32)


def joint_weights(count: int, **shares: np.ndarray | float) -> Weights:
    weights = np.zeros((count, len(JOINT)), np.float32)
    for name, share in shares.items():
        weights[:, JOINT[name]] = np.ravel(share)
    return weights


def clip(faces: Faces, inside: Field) -> tuple[sparse.csr_array, Faces, Int[np.ndarray, "edges 2"]]:
    """The part of a mesh where `inside` is positive: its vertices as blends of the old, its faces and its cut edges."""
    count, kept = len(inside), (inside > 0)[faces]
    whole, crossed = faces[kept.all(1)], kept.any(1) & ~kept.all(1)
    is_tip = kept[crossed].sum(1) == 1
    odd_corner = (kept[crossed] == is_tip[:, None]).argmax(1)
    a, b, c = np.take_along_axis(faces[crossed], (odd_corner[:, None] + np.arange(3)) % 3, 1).T
    keys = np.concatenate([np.minimum(a, other) * count + np.maximum(a, other) for other in (b, c)])
    edges, numbers = np.unique(keys, return_inverse=True)
    ab, ac = np.split(count + numbers, 2)
    parts = [whole, np.c_[a, ab, ac][is_tip], np.c_[ab, b, c][~is_tip], np.c_[ab, c, ac][~is_tip]]
    used, renumbered = np.unique(np.concatenate(parts), return_inverse=True)

    first, second = (np.concatenate([np.arange(count), ends])[used] for ends in np.divmod(edges, count))
    share = np.divide(inside[first], inside[first] - inside[second], out=np.zeros(len(used)), where=first != second)
    entries = np.c_[1 - share, share].astype(np.float32).ravel()
    blends = sparse.csr_array((entries, np.c_[first, second].ravel(), 2 * np.arange(len(used) + 1)), (len(used), count))
    cut = np.where(is_tip[:, None], np.c_[ab, ac], np.c_[ac, ab])
    return blends, renumbered.reshape(-1, 3), np.searchsorted(used, cut)


def subdivided(faces: Faces, count: int) -> tuple[sparse.csr_array, Faces]:
    """Four faces for each, and the vertices as blends of the `count` old ones."""
    edges, numbers = np.unique(
        np.sort(np.c_[faces.ravel(), np.roll(faces, -1, 1).ravel()]), axis=0, return_inverse=True
    )
    (a, b, c), (ab, bc, ca), old = faces.T, count + numbers.reshape(-1, 3).T, sparse.eye_array(count, format="csr")
    blends = sparse.vstack([old, (old[edges[:, 0]] + old[edges[:, 1]]) / 2], "csr")
    return blends, np.vstack([np.c_[a, ab, ca], np.c_[ab, b, bc], np.c_[ca, bc, c], np.c_[ab, bc, ca]])


def shell(figure: Figure, points: Points, inside: Field, paint: Paint, gloss: float = 0.02) -> Piece:
    """The displaced body where `inside` is positive, with a rim that closes each edge down to the skin."""
    blends, faces, cut = clip(traits().skin_faces, inside)
    ends, pairs = np.unique(cut, return_inverse=True)
    upper = blends.shape[0] + pairs.reshape(-1, 2)
    lower = upper + len(ends)
    rim = [np.c_[upper[:, 1], upper[:, 0], lower[:, 0]], np.c_[upper[:, 1], lower[:, 0], lower[:, 1]]]
    edge = blends[ends]
    everything = sparse.vstack([blends, edge, edge], "csr")
    return Piece(
        points=np.vstack([blends @ points, edge @ points, edge @ (figure.points - 0.002 * figure.normals)]),
        weights=everything @ figure.weights,
        surface=as_surface(everything @ pattern()),
        faces=np.vstack([faces, *rim]),
        paint=paint,
        gloss=gloss,
    )


def grid_faces(rows: int, columns: int) -> Faces:
    """For rows that run downwards and columns that run anticlockwise seen from above."""
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = (corner.ravel() for corner in (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]))
    return np.vstack([np.c_[a, b, c], np.c_[a, c, d]])


def on_head(figure: Figure, grid: Float[np.ndarray, "rows columns 3"], paint: Paint, gloss: float = 0.02) -> Piece:
    """A lofted surface that moves with the head."""
    points = grid.reshape(-1, 3).astype(np.float32)
    return Piece(
        points=points,
        weights=joint_weights(len(points), head=1),
        surface=as_surface(points - figure.head_shift),
        faces=grid_faces(*grid.shape[:2]),
        paint=paint,
        gloss=gloss,
        role="soft",
    )


def tube(path: Points, radii: np.ndarray | float, sides: int = 10) -> Float[np.ndarray, "n sides 3"]:
    """A grid of circles along a path."""
    tangents = np.gradient(path, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    first = np.cross(tangents, np.linalg.svd(tangents.T @ tangents)[2][-1] + 0.01)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, sides)[:, None]
    circles = first[:, None] * np.cos(angles) - np.cross(tangents, first)[:, None] * np.sin(angles)
    return path[:, None] + circles * np.reshape(radii, (-1, 1, 1))
