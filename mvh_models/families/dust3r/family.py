"""DUSt3R (Wang et al., 2024): a 3D point for every pixel of a pair of pictures, without cameras."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import permutations
from operator import itemgetter
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import ViewChoice, held_out_views
from mvh_models.families.dust3r.alignment import Aligned, Edges, align
from mvh_models.families.dust3r.dataset import Pair, Pairs
from mvh_models.families.dust3r.losses import pointmap_terms, posed_terms
from mvh_models.families.dust3r.network import Network
from mvh_models.families.dust3r.photos import full_size, photo_files, point_cloud, read_photo
from mvh_models.families.dust3r.published import load_published
from mvh_models.families.dust3r.scoring import (
    PROTOCOL,
    HeldOutSample,
    best_constant,
    degrees_between,
    depth_scores,
    held_out_sample,
)
from mvh_models.families.dust3r.settings import DUSt3RRequest, DUSt3RSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Stage
from mvh_models.geometry.batch import map_tensors, to_device
from mvh_models.geometry.precision import is_good_at_bf16, require_finite
from mvh_models.io.images import distinct_names
from mvh_models.io.outputs import Outputs
from mvh_models.io.pretrained import fetch_file
from mvh_models.io.progress import progress
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import transformer_optimizers
from mvh_models.render.sheet import depth_colours, one_above_another, side_by_side


def _painted(depth: Float[Tensor, "h w"], shown: Tensor) -> Float[Tensor, "3 h w"]:
    middle = float(depth[shown].median()) if shown.any() else 1.0
    return depth_colours(depth * shown, middle, 0.15 * middle)


class DUSt3R(Family):
    settings: DUSt3RSettings
    paper_needs = ("depth",)

    def __init__(self, settings: DUSt3RSettings) -> None:
        super().__init__(settings)
        self.network = Network(settings.net)

    def load_published(self) -> bool:
        if self.settings.start:
            load_published(self.network, fetch_file(self.settings.start))
        return bool(self.settings.start)

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Pairs:
        return Pairs(captures, self.settings)

    def stages(self, steps: int) -> list[Stage]:
        optimizers = partial(transformer_optimizers, self, self.settings)
        return [Stage.single("points", steps, optimizers, self.loss)]

    def loss(self, batch: Pair, step: int) -> Losses:
        found = self.network(batch.pictures)
        terms = pointmap_terms(found.first, found.second, batch)
        weighted = {"points": terms["points"], "outline": self.settings.doubt * terms["outline"]}
        return Losses(weighted | (posed_terms(found.posed, batch) if found.posed else {}), {"error": terms["error"]})

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return PROTOCOL | {"angle": settings.angle, "widest": settings.widest}

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        choices, net = held_out_views(captures, protocol.model_copy(update={"views": 2}), limit), self.settings.net
        guess = cache(partial(best_constant, choices, net))

        def load(choice: ViewChoice) -> HeldOutSample:
            return replace(held_out_sample(choice, net), guess=guess())

        return [Case(choice.name, {"sources": choice.sources}, partial(load, choice)) for choice in choices]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        assert sample.guess is not None
        edges = self.pointmaps(list(sample.pictures))
        depth, scene = torch.stack([edges[pair][0].points[..., 2] for pair in ((0, 1), (1, 0))]), align(edges)
        methods = {"": (depth, scene[1].camera.rotation), "constant/": (torch.ones_like(depth), sample.guess)}
        scores: dict[str, float | None] = {}
        for prefix, (found, rotation) in methods.items():
            scores |= {prefix + name: value for name, value in depth_scores(found, sample.depth).items()}
            scores[f"{prefix}median_rotation"] = float(degrees_between(rotation, sample.rotation))
        tiles = [_painted(view.depth, view.confidence >= DUSt3RRequest().confidence) for view in scene]
        truth = [_painted(true, true > 0) for true in sample.depth]
        return Evaluation(scores, None, side_by_side([*sample.pictures, *tiles, *truth], 256))

    # Inference

    @torch.no_grad()
    def pointmaps(self, pictures: Sequence[Float[Tensor, "3 _h _w"]]) -> Edges:
        """Of every ordered pair. Pictures are padded to whole patches, never cut, and each is encoded once."""
        patch, grids, windows, edges = self.settings.net.patch, [], [], {}
        least = self.settings.crop_size * self.settings.net.coordinates
        with torch.autocast(self.device.type, torch.bfloat16, is_good_at_bf16(self.device)):
            for picture in pictures:
                height, width = picture.shape[1:]
                down, across = (max(least - side, -side % patch) for side in (height, width))
                border = across // 2, across - across // 2, down // 2, down - down // 2
                grids.append(self.network.encode(pad(picture[None].to(self.device), border, "replicate")))
                windows.append(
                    itemgetter((0, slice(border[2], border[2] + height), slice(border[0], border[0] + width)))
                )
            pairs = list(permutations(range(len(pictures)), 2))
            for i, j in progress(pairs, "pairs", leave=False, disable=len(pairs) < 3):
                found = self.network.decode(grids[i], grids[j])
                edges[i, j] = map_tensors(found.first, windows[i]), map_tensors(found.second, windows[j])
        require_finite("points", *(pointmap.points for pair in edges.values() for pointmap in pair))
        return edges

    def reconstruct(self, pictures: Sequence[Float[Tensor, "3 _h _w"]]) -> list[Aligned]:
        """A camera, depth and confidence for each of two or more pictures in [0, 1], at about the model's size."""
        return [to_device(view, "cpu") for view in align(self.pointmaps(pictures))]

    def predict(self, request: DUSt3RRequest) -> Outputs:
        paths = photo_files(request.input)
        photos = [read_photo(path, self.settings.crop_size) for path in paths]
        scene = self.reconstruct([photo.picture for photo in photos])
        cloud, cameras = point_cloud(photos, scene, request.confidence), {}
        if not len(cloud.vertices):
            print(f"No pixel reaches confidence={request.confidence:g}, so points.ply is empty.", file=sys.stderr)
        outputs: Outputs = {"points.ply": cloud}
        for name, path, photo, view in zip(distinct_names(paths), paths, photos, scene, strict=True):
            camera, outputs[f"depth/{name}.npy"] = full_size(photo, view)
            cameras[name] = {"file": path.name, **camera}
        painted = [_painted(view.depth, view.confidence >= request.confidence) for view in scene]
        rows = [side_by_side(tiles, 256) for tiles in ([photo.picture for photo in photos], painted)]
        return outputs | {"cameras.json": cameras, "preview.png": one_above_another(rows)}

    def example(self, capture: Capture) -> DUSt3RRequest:
        choice = held_out_views([capture], EvalSettings(), 1)[0]
        return DUSt3RRequest(input=tuple(str(capture.image_file(choice.frame, name)) for name in choice.sources))
