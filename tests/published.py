"""Small random models, saved by diffusers and transformers themselves in the layouts of the published ones."""

import json

import torch
from diffusers import AutoencoderKL, ControlNetModel, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPConfig, CLIPImageProcessor, CLIPTextConfig, CLIPTextModel, CLIPTokenizer

SMALL_CLIP = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SD_BLOCKS = {
    "down_block_types": ["CrossAttnDownBlock2D"] * 3 + ["DownBlock2D"],
    "up_block_types": ["UpBlock2D"] + ["CrossAttnUpBlock2D"] * 3,
}
SD15_UNET = SD_BLOCKS | {"cross_attention_dim": 768}
SD21_UNET = SD_BLOCKS | {
    "cross_attention_dim": 1024,
    "attention_head_dim": (5, 10, 20, 20),
    "use_linear_projection": True,
}
SHRUNK = {
    "block_out_channels": (8, 16, 16, 16),
    "cross_attention_dim": 16,
    "attention_head_dim": 2,
    "norm_num_groups": 4,
}


def write_base(folder, version="1.5", threshold=2.0):
    """1.5 has a safety checker, which passes everything unless `threshold` is below -1; 2.1 predicts v."""
    torch.manual_seed(0)
    alphabet = sorted(ByteLevel.alphabet())
    tokens = [*alphabet, *(f"{byte}</w>" for byte in alphabet), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    checker = extractor = None
    if version == "1.5":
        vision = SMALL_CLIP | {"image_size": 32, "patch_size": 16}
        checker = StableDiffusionSafetyChecker(
            CLIPConfig(text_config=SMALL_CLIP, vision_config=vision, projection_dim=8)
        )
        checker.concept_embeds_weights.data.fill_(threshold)
        extractor = CLIPImageProcessor(size=32, crop_size=32)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    schedule = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}
    StableDiffusionPipeline(
        vae=AutoencoderKL(block_out_channels=[8] * 4, norm_num_groups=4, **blocks),
        text_encoder=CLIPTextModel(
            CLIPTextConfig(vocab_size=len(tokens), bos_token_id=512, eos_token_id=513, **SMALL_CLIP)
        ),
        tokenizer=CLIPTokenizer(vocabulary, [], model_max_length=77),
        unet=UNet2DConditionModel(**(SD15_UNET if version == "1.5" else SD21_UNET) | SHRUNK),
        scheduler=PNDMScheduler(prediction_type="epsilon" if version == "1.5" else "v_prediction", **schedule),
        safety_checker=checker,
        feature_extractor=extractor,
        requires_safety_checker=checker is not None,
    ).save_pretrained(folder)
    # The published tokenizers predate tokenizer.json.
    (folder / "tokenizer/tokenizer.json").unlink()
    (folder / "tokenizer/vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    return folder


def awakened(module):
    """With random values in the layers that start at zero, which would hide any mistake."""
    for parameter in module.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.05)
    return module


def write_controlnet(folder, base):
    unet = UNet2DConditionModel.from_pretrained(base / "unet")
    awakened(ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4, 4, 4, 4))).save_pretrained(folder)
    return folder
