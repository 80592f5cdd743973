"""Random weights of the published sizes, so that timing a preset downloads nothing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from mvh_models.config import RunSettings, dump
from mvh_models.paths import cache_folder

SD21 = {"cross_attention_dim": 1024, "attention_head_dim": (5, 10, 20, 20), "use_linear_projection": True}


def write_stable_diffusion(folder: Path, version: str = "1.5") -> None:
    from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    from mvh_models.diffusion.scratch import new_tokenizer
    from mvh_models.diffusion.settings import BackboneSettings

    unet, width, depth = ({"cross_attention_dim": 768}, 768, 12) if version == "1.5" else (SD21, 1024, 23)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    text = CLIPTextConfig(
        hidden_size=width, intermediate_size=4 * width, num_attention_heads=width // 64, num_hidden_layers=depth
    )
    UNet2DConditionModel(**unet).bfloat16().save_pretrained(folder / "unet")
    AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks).save_pretrained(folder / "vae")
    CLIPTextModel(text).save_pretrained(folder / "text_encoder")
    new_tokenizer(BackboneSettings()).save_pretrained(folder / "tokenizer")
    DDPMScheduler().save_pretrained(folder / "scheduler")
    (folder / "model_index.json").write_text("{}")


def _write_dinov2(folder: Path) -> None:
    from transformers import Dinov2Config, Dinov2Model

    Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).save_pretrained(folder)


def _write_detr(folder: Path) -> None:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    labels = {number: "person" if number == 1 else str(number) for number in range(91)}
    config = DetrConfig(backbone_config=ResNetConfig.from_dict({"out_indices": [1, 2, 3, 4]}), id2label=labels)
    DetrForObjectDetection(config).save_pretrained(folder)


WRITERS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "pose_diffusion": ("model.net.base", write_stable_diffusion),
    "mvdream": ("model.net.base", partial(write_stable_diffusion, version="2.1")),
    "landmarks": ("model.net.encoder", _write_dinov2),
    "detector": ("model.net.weights", _write_detr),
}


def stand_in(name: str) -> Path:
    """The folder of what a family borrows. It stays in the cache."""
    folder = cache_folder() / "stand-ins" / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "whole").exists():
            WRITERS[name][1](folder)
            (folder / "whole").touch()
    return folder


def without_downloads(settings: RunSettings) -> dict[str, Any]:
    """The changes to these settings with which they need no published weights."""
    from mvh_models.metrics.lpips import SOURCE

    given, name = dump(settings), settings.model.name
    changes: dict[str, Any] = {"model.net.weights": None} if given.get("model.net.weights") else {}
    if given.get("model.perceptual") and not SOURCE.is_cached():
        changes["model.perceptual"] = 0
    return changes | ({WRITERS[name][0]: str(stand_in(name))} if settings.model.borrowed() else {})
