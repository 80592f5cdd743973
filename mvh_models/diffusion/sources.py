"""The files of a diffusers pipeline that are needed, and no others: a repository may hold each part several times."""

from mvh_models.config import read_yaml
from mvh_models.io.index import Source

DIFFUSERS_FILES = ("config.json", "diffusion_pytorch_model.safetensors")
TRANSFORMERS_FILES = ("config.json", "model.safetensors")
PARTS = {
    "unet": DIFFUSERS_FILES,
    "vae": DIFFUSERS_FILES,
    "text_encoder": TRANSFORMERS_FILES,
    "tokenizer": ("*",),
    "scheduler": ("scheduler_config.json",),
    "safety_checker": TRANSFORMERS_FILES,
    "feature_extractor": ("preprocessor_config.json",),
}
SAFETY = ("safety_checker", "feature_extractor")


def parts_source(base: str, revision: str | None, *parts: str, weights: bool = True) -> Source:
    files = [f"{part}/{name}" for part in parts for name in PARTS[part] if weights or name.endswith(".json")]
    return Source(location=base, revision=revision, files=tuple(files))


def index_source(base: str, revision: str | None) -> Source:
    return Source(location=base, revision=revision, files=("model_index.json",))


def has_safety_checker(base: str, revision: str | None) -> bool:
    return any(read_yaml(index_source(base, revision).fetch() / "model_index.json").get("safety_checker") or ())


def model_source(location: str) -> Source:
    """A repository or folder that holds one diffusers model, such as a ControlNet."""
    return Source(location=location, files=DIFFUSERS_FILES)
