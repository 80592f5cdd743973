"""A MakeHuman asset as a layer on any figure."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mvh_models.body.model import load_body
from mvh_models.io.makehuman import Mhclo
from mvh_models.synthetic.figure import WAIST, Figure, Points, is_skin, template
from mvh_models.synthetic.looks.layers import OVERLAP, Layer
from mvh_models.synthetic.paint import Colour, Colours, Field, Spots
from mvh_models.synthetic.pieces import Faces, Piece, as_surface, clip, subdivided
from mvh_models.synthetic.traits import traits

MOST_FACES = 16_000
"""A see-through mesh is divided until it has this many faces, then cut where its texture is half transparent."""
REACH = 0.035
"""Skin this near to an asset counts as covered."""


@cache
def _skin_tree() -> KDTree:
    return KDTree(template()[is_skin()])


def _look_up(texture: np.ndarray, uv: Float[np.ndarray, "2 n"]) -> Float[np.ndarray, "channels n"]:
    height, width = texture.shape[:2]
    return texture[(-uv[1] % 1 * height).astype(int) % height, (uv[0] % 1 * width).astype(int) % width].T / np.float32(
        255
    )


@dataclass(frozen=True)
class Asset:
    source: Mhclo

    @cached_property
    def _ties(self) -> sparse.csr_array:
        anchors = self.source.anchors
        entries = self.source.weights.ravel(), anchors.ravel(), 3 * np.arange(len(anchors) + 1)
        return sparse.csr_array(entries, (len(anchors), len(template())))

    @cached_property
    def _weights(self) -> Float[np.ndarray, "n 55"]:
        weights = (self._ties @ load_body().weights.numpy()).clip(0)
        return weights / weights.sum(1, keepdims=True)

    def _fitted(self, body: Points) -> Points:
        turns, scale = traits().a_to_t_pose, np.ones(3, np.float32)
        for axis, (a, b, length) in self.source.scales.items():
            turn = np.tensordot(load_body().weights[[a, b]].numpy().mean(0), turns, 1)
            scale[axis] = abs((body[a] - body[b]) @ turn[:, axis]) / length
        return self._ties @ body + np.matvec(np.tensordot(self._weights, turns, 1), self.source.offsets * scale)

    @cached_property
    def _mesh(self) -> tuple[sparse.csr_array, Faces, Float[np.ndarray, "n 2"]]:
        """Vertices as blends of the file's, with one texture coordinate each."""
        source = self.source
        corners, faces = np.unique(np.c_[source.faces.ravel(), source.uv.reshape(-1, 2)], axis=0, return_inverse=True)
        blends = sparse.eye_array(len(source.anchors), dtype=np.float32, format="csr")[corners[:, 0].astype(int)]
        faces, uv = faces.reshape(-1, 3), corners[:, 1:]
        if _look_up(source.texture, source.uv.mean(1).T)[3].min() < 0.5:
            while len(faces) < MOST_FACES:
                finer, faces = subdivided(faces, len(uv))
                blends, uv = finer @ blends, finer @ uv
            opaque, faces, _ = clip(faces, _look_up(source.texture, uv.T)[3] - 0.5)
            blends, uv = opaque @ blends, opaque @ uv
        return blends, faces, uv

    @cached_property
    def points(self) -> Points:
        """On the template."""
        return self._mesh[0] @ self._fitted(template())

    @cached_property
    def _surface(self) -> Float[np.ndarray, "n 5"]:
        """In place of x, 1 on the separate parts of the mesh that are worn above the waist."""
        faces, count = self.source.faces, len(self.source.anchors)
        links = sparse.coo_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (count, count))
        parts = connected_components(links)[1]
        is_upper = (np.bincount(parts, self._fitted(template())[:, 1]) / np.bincount(parts) > WAIST - 0.05)[parts]
        return as_surface(np.c_[self._mesh[0] @ is_upper, self.points[:, 1:]], self._mesh[2])

    @cached_property
    def _nearest(self) -> tuple[Field, Float[np.ndarray, "n 5"]]:
        """For each vertex of the skin, the distance to the asset and the surface there."""
        faces = self._mesh[1]
        distance, face = KDTree(self.points[faces].mean(1)).query(template()[is_skin()])
        return distance, self._surface[faces[face]].mean(1)

    def covers(self, points: Points) -> Bool[np.ndarray, "n"]:
        return self._nearest[0][_skin_tree().query(points)[1]] < REACH

    @cached_property
    def _inside(self) -> Field:
        inside = np.where(self._nearest[0] < REACH / 2, OVERLAP / 4, -REACH)
        return np.where(np.isin(np.flatnonzero(is_skin()), self.source.hidden), OVERLAP * 1.02, inside)

    @cached_property
    def _pyramid(self) -> list[np.ndarray]:
        levels = [self.source.texture[..., :3]]
        while min(levels[-1].shape[:2]) > 16:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels

    @cached_property
    def _texel(self) -> float:
        """Its usual size on the asset, in metres."""
        _, faces, uv = self._mesh
        metres, shares = (
            np.linalg.norm(values[faces[:, 0]] - values[faces[:, 1]], axis=1).sum() for values in (self.points, uv)
        )
        return float(metres / max(shares, 1e-6) / len(self.source.texture))

    def on(self, figure: Figure, dye: Colour | None, soft: bool = False) -> Layer:
        """`dye` recolours what is worn above the waist, and keeps its light and shade."""
        upper = self._surface[:, 0] > 0.5
        usual = float(np.median(_look_up(self._pyramid[0], self._surface[upper, 3:].T).mean(0))) if upper.any() else 1

        def paint(spots: Spots) -> Colours:
            level = int(np.clip(np.log2(spots.blur / self._texel), 0, len(self._pyramid) - 1))
            colours = _look_up(self._pyramid[level], spots.surface[3:])
            if dye is None:
                return colours
            shading = ((colours.mean(0) + 0.1) / (usual + 0.1)).clip(0.3, 1.5)
            return np.where(spots.surface[0] > 0.5, spots.filled(dye) * shading, colours)

        def on_skin(spots: Spots) -> Colours:
            return paint(Spots(self._nearest[1][_skin_tree().query(spots.xyz.T)[1]].T, 0.01))

        blends, faces, _ = self._mesh
        piece = Piece(
            points=(blends @ self._fitted(figure.points)).astype(np.float32),
            weights=(blends @ self._weights).astype(np.float32),
            surface=self._surface,
            faces=faces,
            paint=paint,
            role="soft" if soft else "solid",
        )
        return Layer(lambda *xyz: [self._inside[_skin_tree().query(np.stack(xyz, 1))[1]]], on_skin, extras=[piece])
