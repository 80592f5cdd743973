"""Finding people with any object detector of transformers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from mvh_models.errors import UserError
from mvh_models.geometry.boxes import Boxes, clipped, from_middles
from mvh_models.io.arrays import read_value
from mvh_models.io.hub import local_folder
from mvh_models.io.images import to_tensor
from mvh_models.io.progress import quiet_transformers
from mvh_models.io.state_dicts import renamed
from mvh_models.io.tensors import read_tensors

FILES = ("*config.json", "*.safetensors")
SQUASHING = ("rt_detr", "d_fine", "deimv2")
"""These are trained on squashed pictures as they are, where a folder does not say."""
STRIDE = 32
WIDEST = 8
"""Longer pictures are squashed to this shape."""
TIMM_RESNETS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
FROM_TIMM: dict[str, str | None] = {
    r"num_batches_tracked$": None,
    r"(backbone\..*model)\.conv1\.": r"\1.embedder.embedder.convolution.",
    r"(backbone\..*model)\.bn1\.": r"\1.embedder.embedder.normalization.",
    **{rf"(backbone\..*model)\.layer{n + 1}\.": rf"\1.encoder.stages.{n}.layers." for n in range(4)},
    **{rf"(\.stages\..*)\.conv{n + 1}\.": rf"\1.layer.{n}.convolution." for n in range(3)},
    **{rf"(\.stages\..*)\.bn{n + 1}\.": rf"\1.layer.{n}.normalization." for n in range(3)},
    r"(\.stages\..*)\.downsample\.0\.": r"\1.shortcut.convolution.",
    r"(\.stages\..*)\.downsample\.1\.": r"\1.shortcut.normalization.",
}


@dataclass(frozen=True)
class Found:
    """The likeliest first."""

    boxes: Boxes
    """In pixels, with the picture's corner at 0."""
    scores: Float[Tensor, "boxes"]

    def above(self, score: float) -> "Found":
        return Found(self.boxes[self.scores > score], self.scores[self.scores > score])


@dataclass(frozen=True)
class Guesses:
    boxes: Float[Tensor, "pictures queries 4"]
    """Middle, width and height, as shares of the picture's sides."""
    logits: Float[Tensor, "pictures queries"]
    """Of a person against everything else."""
    exclusive: bool
    """DETR and YOLOS take a softmax with a class for nothing; later detectors take a sigmoid of each class."""


def _load_network(folder: Path) -> Any:
    """DETR's ResNets are published for timm. They become transformers' own, so that timm is not needed."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise ValueError(f"{config.model_type} is no object detector")
    kind: Any = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)]
    backbone, options = getattr(config, "backbone_config", None), {"config": config, "output_loading_info": True}
    depths = TIMM_RESNETS.get(getattr(backbone, "backbone", ""))
    if backbone and depths and not getattr(config, "dilation", False):
        resnet = {"depths": depths, "out_indices": list(backbone.out_indices)}
        config.backbone_config = transformers.ResNetConfig.from_dict(resnet)
        tensors = {key: value for path in folder.glob("*.safetensors") for key, value in read_tensors(path).items()}
        network, loaded = kind.from_pretrained(None, state_dict=renamed(tensors, FROM_TIMM), **options)
    else:
        network, loaded = kind.from_pretrained(folder, use_safetensors=True, **options)
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}")
    return network.float()


class _FrozenNorm(nn.Module):
    """One pass in the maps' own type. transformers' takes two, and turns bf16 into fp32."""

    def __init__(self, published: nn.Module) -> None:
        super().__init__()
        for name, values in published.named_buffers():
            self.register_buffer(name, values)

    def forward(self, maps: Float[Tensor, "n c h w"]) -> Float[Tensor, "n c h w"]:
        weight, bias, mean, variance = map(self.get_buffer, ("weight", "bias", "running_mean", "running_var"))
        scale = weight * (variance + 1e-5).rsqrt()
        shift, scale = torch.stack([bias - mean * scale, scale]).to(maps.dtype)[..., None, None]
        return torch.addcmul(shift, maps, scale)


class PersonFinder(nn.Module):
    """A detector, and how it is shown pictures. They are resized to about `side` squared pixels."""

    def __init__(self, network: Any, side: int, preprocessing: dict[str, Any] | None = None) -> None:
        from transformers.utils.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

        super().__init__()
        for name, module in list(network.named_modules()):
            if type(module).__name__.endswith("FrozenBatchNorm2d"):
                network.set_submodule(name, _FrozenNorm(module))
        self.network, self.side, config, given = network.eval(), side, network.config, preprocessing or {}
        if not (classes := [index for index, name in config.id2label.items() if name.lower() == "person"]):
            raise ValueError("it has no class named person")
        self.person, usually_squashed = classes[0], config.model_type.startswith(SQUASHING)
        self.squashed = "height" in given["size"] if isinstance(given.get("size"), dict) else usually_squashed
        self.colours = [given.get("image_mean", IMAGENET_DEFAULT_MEAN), given.get("image_std", IMAGENET_DEFAULT_STD)]
        if not given.get("do_normalize", not usually_squashed):
            self.colours = [[0] * 3, [1] * 3]

    @classmethod
    def load(cls, setting: str, location: str, side: int, revision: str | None = None) -> Self:
        """From a folder or a Hugging Face id. Only safetensors are read, and none of a repository's code."""
        folder = local_folder(location, FILES, revision)
        preprocessing = read_value(path) if (path := folder / "preprocessor_config.json").is_file() else None
        try:
            with quiet_transformers(warnings=False):
                return cls(_load_network(folder), side, preprocessing)
        except Exception as error:  # transformers raises many kinds for a folder that it cannot use.
            reason = re.sub(r"\s+", " ", str(error)).strip()[:200]
            raise UserError(
                f"{setting}={location} cannot find people: {reason}. Name a transformers detector trained on COCO."
            ) from error

    def _guesses(self, boxes: Tensor, logits: Float[Tensor, "pictures queries classes"]) -> Guesses:
        logits = logits.float()
        person = logits[..., self.person]
        if exclusive := logits.shape[-1] > self.network.config.num_labels:
            person = person - torch.cat([logits[..., : self.person], logits[..., self.person + 1 :]], -1).logsumexp(-1)
        return Guesses(boxes.float(), person, exclusive)

    def forward(self, pictures: Float[Tensor, "pictures 3 h w"]) -> list[Guesses]:
        """The answer, then those of earlier layers that a detector learns from."""
        mean, deviation = pictures.new_tensor(self.colours)[..., None, None]
        output = self.network(pixel_values=(pictures - mean) / deviation)
        layers = [(output.pred_boxes, output.logits)]
        if output.get("intermediate_logits") is not None:
            earlier = (output[key].unbind(1)[:-1] for key in ("intermediate_reference_points", "intermediate_logits"))
            layers += zip(*earlier, strict=True)
        if output.get("enc_topk_logits") is not None:
            layers.append((output.enc_topk_bboxes, output.enc_topk_logits))
        return [self._guesses(*layer) for layer in layers]

    def _shape(self, width: int, height: int, side: int) -> tuple[int, int]:
        """In whole cells of the backbone. Boxes are learnt as shares of its grid, so a part cell would shift them."""
        stretch = 1 if self.squashed else float(np.clip(width / height, 1 / WIDEST, WIDEST)) ** 0.5
        return STRIDE * max(round(side * stretch / STRIDE), 1), STRIDE * max(round(side / stretch / STRIDE), 1)

    @torch.no_grad()
    def find(self, pixels: UInt8[np.ndarray, "h w 3"], side: int | None = None) -> Found:
        """Every guess, however unlikely, on the CPU."""
        height, width = pixels.shape[:2]
        picture = to_tensor(resized(pixels, self._shape(width, height, side or self.side)))
        guesses = self(picture[None].to(self.network.device))[0]
        logits, order = guesses.logits[0].cpu().sort(descending=True, stable=True)
        boxes = from_middles(guesses.boxes[0].cpu()[order]) * logits.new_tensor([width, height] * 2)
        return Found(clipped(boxes, width, height), logits.double().sigmoid())


def resized(pixels: UInt8[np.ndarray, "h w 3"], size: tuple[int, int]) -> UInt8[np.ndarray, "height width 3"]:
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR)
