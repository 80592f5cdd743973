"""One dressed adult, ready to be posed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from mvh_models.body.skeleton import JOINT
from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import CROTCH, WAIST, Figure
from mvh_models.synthetic.identity import Identity
from mvh_models.synthetic.looks.headwear import sample_glasses
from mvh_models.synthetic.looks.layers import Layer, stack_layers
from mvh_models.synthetic.looks.outfit import sample_clothes, sample_head
from mvh_models.synthetic.looks.skin import bare_pieces
from mvh_models.synthetic.looks.wardrobe import Wardrobe
from mvh_models.synthetic.pieces import Faces, Piece, skinning_rows
from mvh_models.synthetic.traits import traits


@dataclass(frozen=True)
class Person:
    identity: Identity
    figure: Figure
    layers: Sequence[Layer]
    pieces: Sequence[Piece]
    """Their vertices, in this order, are the person's."""
    attributes: dict[str, str]
    """Names for what can be seen."""

    @cached_property
    def faces(self) -> Faces:
        starts = np.cumsum([0, *(len(piece.points) for piece in self.pieces)])
        return np.vstack([piece.faces + start for piece, start in zip(self.pieces, starts, strict=False)])

    @cached_property
    def owners(self) -> Int[np.ndarray, "vertices"]:
        """The piece of each vertex."""
        return np.repeat(np.arange(len(self.pieces), dtype=np.uint8), [len(piece.points) for piece in self.pieces])

    @cached_property
    def surface(self) -> Float[np.ndarray, "vertices 6"]:
        """What each vertex's paint reads, and its gloss."""
        return np.vstack([np.insert(piece.surface, 5, piece.gloss, 1) for piece in self.pieces])

    @cached_property
    def supports(self) -> Float[np.ndarray, "n 220"]:
        """The skinning rows of the vertices that can rest on the floor."""
        return np.vstack([skinning_rows(piece.points, piece.weights) for piece in self.pieces if piece.role == "solid"])

    @cached_property
    def keypoint_rows(self) -> Float[np.ndarray, "25 220"]:
        used = traits().keypoints.any(0)
        return traits().keypoints[:, used] @ skinning_rows(self.figure.points[used], self.figure.weights[used])

    @cached_property
    def girth(self) -> float:
        """How much further than usual, in metres, the dressed hips stand out beyond the shoulders."""
        x, y, _ = np.vstack([piece.points for piece in self.pieces]).T
        hips = np.abs(x[(y < self.figure.height(WAIST)) & (y > self.figure.height(CROTCH - 0.08))]).max()
        return max(float(hips - self.figure.joints[JOINT["left_shoulder"], 0]) - 0.02, 0)


def sample_person(identity: Identity, rng: np.random.Generator, wardrobe: Wardrobe | None = None) -> Person:
    figure = Figure.of(identity)
    layers = [*sample_clothes(rng, figure, identity), *sample_head(rng, figure, identity)]
    if wardrobe:
        layers = wardrobe.dress(rng, figure, identity, layers)
    covering, showing = stack_layers(figure, layers)
    pieces = [*bare_pieces(figure, identity, showing), *covering]
    attributes = {"sex": identity.sex, "age": str(identity.age), "eyes": identity.eyes}
    attributes |= {key: word for layer in layers for key, word in layer.words.items()}
    if identity.beard == 1:
        attributes["beard"] = identity.hair_colour
    if glasses := pick(rng, {"": 8, "glasses": 1.5, "sunglasses": 0.4}):
        pieces += sample_glasses(rng, figure, dark=glasses == "sunglasses")
        attributes["glasses"] = glasses
    return Person(identity, figure, layers, pieces, attributes)
