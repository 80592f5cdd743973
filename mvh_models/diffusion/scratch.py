"""The parts of a small Stable Diffusion with random weights, in the classes that the published ones use."""

from functools import reduce
from typing import Any

from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from mvh_models.diffusion.settings import GROUPS, BackboneSettings

TOKENS = 77
END_OF_WORD = "</w>"
SPECIAL = ("<|startoftext|>", "<|endoftext|>")


def _merged(pieces: list[str], pair: tuple[str, str]) -> list[str]:
    joined: list[str] = []
    for piece in pieces:
        if joined and (joined[-1], piece) == pair:
            joined[-1] += piece
        else:
            joined.append(piece)
    return joined


def new_tokenizer(net: BackboneSettings) -> CLIPTokenizer:
    """Byte pairs, with just the merges that make each of `net.words` one token."""
    merges: list[tuple[str, str]] = []
    for word in net.words.split():
        pieces = reduce(_merged, merges, [*word[:-1], word[-1] + END_OF_WORD])
        while len(pieces) > 1:  # From the end, so that no merge can fire inside a longer word.
            merges.append((pieces[-2], pieces[-1]))
            pieces = _merged(pieces, merges[-1])
    alphabet = sorted(ByteLevel.alphabet())
    tokens = dict.fromkeys([*alphabet, *(byte + END_OF_WORD for byte in alphabet), *map("".join, merges), *SPECIAL])
    return CLIPTokenizer({token: index for index, token in enumerate(tokens)}, merges, model_max_length=TOKENS)  # type: ignore[arg-type]


def new_text_encoder(net: BackboneSettings, tokenizer: CLIPTokenizer) -> CLIPTextModel:
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    sizes: dict[str, Any] = {
        "hidden_size": net.text_width,
        "intermediate_size": 3 * net.text_width,
        "vocab_size": len(tokenizer),
    }
    encoder = CLIPTextModel(CLIPTextConfig(num_hidden_layers=2, num_attention_heads=4, **sizes, **ids))
    for name, parameter in encoder.named_parameters():
        if "embedding" in name:  # At CLIP's 0.02, a short run's first updates would drown what tells words apart.
            parameter.data *= 10
    return encoder


def new_autoencoder(net: BackboneSettings) -> AutoencoderKL:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * len(net.autoencoder),
        up_block_types=("UpDecoderBlock2D",) * len(net.autoencoder),
        block_out_channels=net.autoencoder,
        norm_num_groups=1,  # Groups of few channels are slow at full size.
        sample_size=net.height,
        scaling_factor=1.0,
        mid_block_add_attention=False,
    )


def new_unet(net: BackboneSettings, **extras: object) -> UNet2DConditionModel:
    deeper = len(net.unet) - 1
    return UNet2DConditionModel(
        sample_size=net.height // net.stride,
        down_block_types=("DownBlock2D", *["CrossAttnDownBlock2D"] * deeper),
        up_block_types=(*["CrossAttnUpBlock2D"] * deeper, "UpBlock2D"),
        block_out_channels=net.unet,
        layers_per_block=1,
        norm_num_groups=GROUPS,
        cross_attention_dim=net.text_width,
        attention_head_dim=2,  # diffusers reads this as the number of heads.
        use_linear_projection=True,
        **extras,
    )


def new_schedule() -> DDPMScheduler:
    """Stable Diffusion's, but ending in pure noise, so that the prompt alone must decide the colours."""
    return DDPMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
    )
