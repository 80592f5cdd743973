"""Dressing people from a folder of MakeHuman assets. What it lacks stays procedural, so everyone is dressed."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from mvh_models.errors import UserError
from mvh_models.io.makehuman import read_mhclo
from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import ANKLE, CHIN, CROTCH, CROWN, KNEE, LEG, SOLE, Figure
from mvh_models.synthetic.identity import HAIR_COLOURS, Identity
from mvh_models.synthetic.looks.assets import Asset
from mvh_models.synthetic.looks.fabrics import ANY_COLOUR, colour_name, shade_of
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.paint import Spots
from mvh_models.synthetic.pieces import Piece, as_surface

PROBES = {
    "top": [(0.06, -0.06, 0.14), (0.12, -0.03, 0.13), (0.06, -0.05, -0.06), (0.1, 0.03, -0.07), (0, 0.02, -0.07)],
    "bottom": [(0.08, -0.38, -0.1), (0.1, -0.4, 0.11), (0.18, -0.4, 0.02), (0.12, -0.45, 0.1), (0.11, -0.44, -0.06)],
    "shoes": [(LEG, SOLE + 0.04, 0.1), (LEG, SOLE + 0.025, 0.15), (LEG, SOLE + 0.04, -0.05)],
}
"""Places on the template. An asset fills a slot if it covers most of the slot's."""
SEX_TAGS = {"man": "male", "woman": "female"}


def _slots(path: Path, asset: Asset) -> tuple[str, ...]:
    if "hair" in (part.lower() for part in path.parts[-3:-1]) and asset.points[:, 1].max() > CROWN - 0.02:
        return ("hair",)
    return tuple(slot for slot, places in PROBES.items() if asset.covers(np.array(places)).mean() > 0.55)


def _name(slot: str, asset: Asset) -> str:
    lowest = asset.points[:, 1].min()
    if slot == "hair":
        return "long" if lowest < CHIN - 0.07 else "bob" if lowest < CHIN + 0.01 else "short"
    if slot == "bottom":
        is_skirt = np.abs(asset.points[asset.points[:, 1] < CROTCH - 0.08, 0]).min(initial=1) < 0.01
        return "skirt" if is_skirt else "shorts" if lowest > KNEE - 0.1 else "trousers"
    return slot


@dataclass(frozen=True)
class Wardrobe:
    assets: dict[tuple[str, ...], list[Asset]]
    """By the slots that they fill."""
    unused: list[Path]

    def dress(self, rng: np.random.Generator, figure: Figure, identity: Identity, layers: list[Layer]) -> list[Layer]:
        """`layers` with assets in place of those for which there are any."""
        wrong = {tag for sex, tag in SEX_TAGS.items() if sex != identity.sex}
        suitable = [
            (s, a) for s, found in self.assets.items() for a in found if a.source.tags & {*SEX_TAGS.values()} != wrong
        ]
        filled: set[str] = set()
        worn = []
        for index in rng.permutation(len(suitable)):
            slots, asset = suitable[index]
            if filled.isdisjoint(slots):
                filled.update(slots)
                worn.append(_wear(rng, figure, identity, slots, asset))
        replaced = (
            filled | ({"hat"} if "hair" in filled else set()) | ({"outer"} if filled & {"top", "bottom"} else set())
        )
        kept = [
            layer for layer in layers if replaced.isdisjoint(layer.words) and (layer.words or "shoes" not in filled)
        ]
        return _with_socks_tucked_in([*kept, *worn], figure)


def _with_socks_tucked_in(layers: list[Layer], figure: Figure) -> list[Layer]:
    """Assets are made one by one, and the socks of one come through the trousers of another."""
    hems = [p.points[:, 1].min() for layer in layers if layer.words.get("bottom") == "trousers" for p in layer.extras]
    top = max(min(hems, default=9) + 0.02, figure.height(ANKLE))

    def tucked(piece: Piece) -> Piece:
        return replace(piece, faces=piece.faces[piece.points[piece.faces, 1].min(1) < top])

    only_shoes = {"shoes", "shoes_colour"}
    return [
        replace(layer, extras=[*map(tucked, layer.extras)]) if {*layer.words} == only_shoes else layer
        for layer in layers
    ]


def _wear(rng: np.random.Generator, figure: Figure, identity: Identity, slots: tuple[str, ...], asset: Asset) -> Layer:
    if slots == ("hair",):
        layer = asset.on(figure, HAIR_COLOURS[identity.hair_colour], soft=True)
        return replace(layer, words={"hair": _name("hair", asset), "hair_colour": identity.hair_colour})
    layer = asset.on(figure, shade_of(rng, pick(rng, ANY_COLOUR)) if rng.random() < 0.6 else None)
    words: dict[str, str] = {}
    for slot in slots:
        colours = layer.paint(
            Spots(as_surface(np.repeat(PROBES[slot], 20, 0) + rng.normal(0, 0.01, (20 * len(PROBES[slot]), 3))).T, 0.01)
        )
        words |= {slot: _name(slot, asset), f"{slot}_colour": colour_name(colours.mean(1))}
    return replace(layer, words=words)


@cache
def open_wardrobe(folder: str) -> Wardrobe:
    assets, unused = defaultdict(list), []
    for path in sorted(path for path in Path(folder).rglob("[!.]*") if path.suffix.lower() == ".mhclo"):
        asset = Asset(read_mhclo(path))
        if slots := _slots(path, asset):
            assets[slots].append(asset)
        else:
            unused.append(path)
    if not assets:
        raise UserError(
            f"wardrobe={folder} holds no MakeHuman clothes, shoes or hair. Give a folder with .mhclo files."
        )
    return Wardrobe(dict(assets), unused)
