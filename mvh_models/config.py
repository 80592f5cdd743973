"""Settings: their types and defaults, and how `key=value` words and YAML recipes become them."""

import difflib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_origin

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from mvh_models.errors import UserError

Flat = dict[str, Any]
"""Settings by dotted key."""
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16, le=4096)]
Seed = Annotated[int, Field(ge=0, lt=2**62)]
VideoSide = Annotated[int, Field(ge=32, le=2048, multiple_of=2)]
Angle = Annotated[float, Field(gt=0, le=180)]
Folder = Annotated[str, Field(min_length=1), AfterValidator(lambda text: str(Path(text).expanduser().resolve()))]
FolderOrNone = Annotated[Literal["none"] | Folder | None, Field(union_mode="left_to_right")]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Preset = Literal["test", "demo", "paper", "bundled"]
Rig = Literal["ring", "rig48", "rig24", "varied", "far"]
S = TypeVar("S", bound="Settings")
MAX_YAML_BYTES, MAX_YAML_VALUES = 200_000, 20_000


def absolute(text: str) -> Path:
    """A file keeps its own name if it is a link, as those in Hugging Face's cache are."""
    path = Path(text).expanduser()
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


def _existing(text: str) -> str:
    if not (path := absolute(text)).exists():
        raise ValueError(f"there is no {text}")
    return str(path)


Present = Annotated[str, AfterValidator(_existing)]
Existing = tuple[Present, ...]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class ModelSettings(Settings):
    """The base of every family's settings. A family keeps its architecture, which `init=` inherits, in `net`."""

    per_subject: ClassVar[bool] = False
    """The model is of the first outfit alone, and holds out views of it."""
    name: str
    """The family; also given as model=NAME."""

    def borrowed(self) -> list[str]:
        """The repositories and folders from which the model takes weights that its own folder does not hold."""
        return []

    def origins(self) -> list[str]:
        """The published weights that the model is built on, and whose terms bind it."""
        return self.borrowed()

    def stored(self) -> Self:
        """As a model folder records them: without paths on this machine that the model does not need."""
        return self

    @property
    def crop_size(self) -> int | None:
        """The `size` that training gives to `Capture.closeup`, and so the one for `mvh prepare`."""
        return None

    def data_terms(self) -> str | None:
        """For the card, where these settings name files to train on besides data.root."""
        return None

    def pinned(self) -> Self:
        """With what it borrows fixed at today's version."""
        return self

    def _at_commit(self, location: str | None, commit: Callable[[], str]) -> Self:
        """With `net.revision` filled in, where the location is on the Hub."""
        net: Any = vars(self)["net"]
        if location is None or net.revision or Path(location).is_absolute():
            return self
        return self.model_copy(update={"net": net.model_copy(update={"revision": commit()})})

    def inherited(self) -> tuple[Flat, Flat]:
        """What a run from these weights takes over: settings that it must keep, and others that it may change."""
        return {key: value for key, value in dump(self).items() if key.startswith("net.")}, {}


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)[:80]


def listed_overlays(document: Path, key: str) -> list[str]:
    """The pictures in `overlays/` that an earlier result names, and nobody else's."""
    try:
        named = {entry["overlay"] for entry in json.loads(document.read_bytes())[key]}
    except (OSError, ValueError, LookupError, TypeError):
        return []
    return [name for path in sorted(document.parent.glob("overlays/*")) if (name := f"overlays/{path.name}") in named]


class Request(Settings):
    """The base of every family's inference settings."""

    def label(self) -> str:
        """A name for the result's folder."""
        return "result"

    def is_result(self, name: str) -> bool:
        """Whether an earlier request of this kind may have written a file of this name, though this one does not."""
        return False

    def earlier_results(self, folder: Path) -> list[str]:
        return sorted(path.name for path in folder.glob("*") if self.is_result(path.name))

    def lacks_input(self) -> bool:
        return False

    def about(self, capture: Path, front_pictures: dict[str, Path]) -> Self:
        """With an example as its input: a capture, and the files of two cameras in front of the person."""
        return self


class CaptureRequest(Request):
    usual_views: ClassVar[tuple[int, float]] = (2, 45)
    """How many views are taken where none are named, and the degrees between them."""
    input: Folder | None = None
    """A capture; without it, a procedural person."""
    frame: str | None = None
    """A frame, as named on disk; by default the first."""
    views: tuple[str, ...] = ()
    """Cameras, separated by commas; by default a pair about 45 degrees apart."""
    up: Axis | None = None
    """The world's up axis, where the layout and the cameras do not settle it."""

    def label(self) -> str:
        parts = [Path(self.input or "procedural").name, self.frame or "", *self.views]
        return folder_name("-".join(filter(None, parts)))

    def lacks_input(self) -> bool:
        return not self.input

    def about(self, capture: Path, front_pictures: dict[str, Path]) -> Self:
        views = self.views or (tuple(front_pictures) if self.usual_views[0] == len(front_pictures) else ())
        return self.model_copy(update={"input": str(capture), "views": views})


class TurntableRequest(CaptureRequest):
    size: VideoSide = 512
    """Side of the turntable, in pixels."""
    video_frames: Annotated[int, Field(ge=1, le=720)] = 48
    """Length of the turntable, at 24 frames a second."""


class PosedRequest(Request):
    smpl: Folder | None = None
    """A file of SMPL or SMPL-X parameters (.npz, .npy, .json, .pkl); without it, a standing pose."""
    frame: Natural | None = None
    """One frame of a sequence, from 0; by default the pictures are spread evenly over it."""
    up: Axis | None = None
    """The file's up axis, where its kind does not settle it and the person is not upright; -y in a camera's frame."""


class PhotoRequest(Request):
    input: Existing = ()
    """Photos separated by commas, or a folder of them; without it, two of a procedural person."""

    def label(self) -> str:
        return folder_name("-".join(Path(name).stem for name in self.input[:4])) or "procedural"

    def lacks_input(self) -> bool:
        return not self.input

    def about(self, capture: Path, front_pictures: dict[str, Path]) -> Self:
        return self.model_copy(update={"input": tuple(map(str, front_pictures.values()))})


class PeopleSettings(Settings):
    outfits: Annotated[int, Field(ge=1, le=100_000)] = 300
    """Procedural outfits to train on."""
    held_out: Annotated[int, Field(ge=1, le=100_000)] = 32
    """Procedural test outfits; validation gets a quarter as many others."""
    frames: Annotated[int, Field(ge=0, le=60)] = 1
    """Poses per outfit."""
    a_pose: bool = False
    """Also take one A-pose frame per outfit, as MVHumanNet++ does."""
    size: Annotated[int, Field(ge=32, le=2048)] = 320
    """Side of their square pictures."""
    rig: Rig = "ring"
    """ring: MVHumanNet++'s 16 views; rig48, rig24: MVHumanNet's; varied: random per outfit; far: beyond varied."""

    @model_validator(mode="after")
    def _has_a_frame(self) -> Self:
        if not (self.frames or self.a_pose):
            raise ValueError("frames=0 needs a_pose=true")
        return self


class SourceSettings(Settings):
    root: Folder | None = None
    """One capture or a folder of them. Training and evaluation use procedural people without it."""
    depth: FolderOrNone = None
    """The absdepth folder of MVHumanNet++, if it is not beside main_data; none ignores depth maps."""
    normals: FolderOrNone = None
    """The normal folder of MVHumanNet++, if it is not beside main_data; none ignores normal maps."""
    captions: FolderOrNone = None
    """MVHumanNet's textual_description folder or one of its files, if not beside the outfits; none ignores captions."""
    up: Axis | None = None
    """The world's up axis, where the layout and the cameras do not settle it."""
    persons: Folder | None = None
    """A CSV file of outfit and person, to keep each person's outfits in one split."""


class DataSettings(SourceSettings):
    outfits: Count | None = None
    """Train on this many outfits; smaller sets nest inside larger ones."""
    people: PeopleSettings = PeopleSettings()


class BodySettings(Settings):
    models: Folder | None = None
    """Folder with your SMPL and SMPL-X files."""
    stand_in: bool = False
    """Pose the open body in place of SMPL and SMPL-X fits, which then needs no files but lines up less well."""


class LoopSettings(Settings):
    steps: Count = 1000
    """Optimiser steps over all stages."""
    batch_size: Count = 8
    """Samples per step, over all devices."""
    micro_batch: Count | None = None
    """Most samples on one device at once; the rest are accumulated."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto takes bf16 where the device has instructions for it."""
    ema: Annotated[float, Field(ge=0, lt=1)] = 0
    """Decay of the weight average that is scored and exported; 0 keeps none."""
    clip: Positive | None = 1.0
    """Largest gradient norm."""
    workers: Natural | None = None
    """Loader threads per process; by default up to 8 beside a GPU and one on a CPU."""
    threads: Count | None = None
    """Computing threads per process; by default its share of the cores, up to 16."""
    log_every: Count = 20
    """Steps between rows of metrics.jsonl."""
    validate_every: Count = 1000
    """Steps between validation scores and previews."""
    save_every: Count | None = None
    """Steps between checkpoints, besides those of save_minutes."""
    save_minutes: Positive = 30
    """Minutes between checkpoints."""
    max_hours: Positive | None = None
    """Save and stop this long after the command starts; the same command continues."""
    wandb: str | None = None
    """Also log to this Weights & Biases project."""


class EvalSettings(Settings):
    samples: Count = 32
    """Most test samples to score, spread evenly over outfits and frames."""
    validation_samples: Count = 8
    """Most samples to score during training."""
    views: Annotated[int, Field(ge=2, le=48)] = 2
    """Source views of a test sample."""
    angle: Angle = 45
    """Degrees between neighbouring source views, or the nearest the rig has."""
    widest: Angle | None = None
    """With this, neighbouring source views are anywhere from `angle` to this many degrees apart."""
    lpips: bool = True
    """Also score LPIPS, which downloads VGG-16 (530 MB) once."""
    frechet: bool = False
    """For a GAN, also score the Fréchet distance, which downloads DINOv2 (88 MB) once."""


class RunSettings(Settings):
    """Everything that defines a training run. `model` is narrowed to the family's own settings."""

    model: ModelSettings
    preset: Preset = "demo"
    """test: seconds; demo: minutes on two cores; paper: the published size; bundled: the shipped weights."""
    init: str | None = None
    """Weights to start from: a zoo name, a run or model folder, or a Hugging Face id."""
    seed: Natural = 0
    """Decides the starting weights and the order of the data."""
    data: DataSettings = DataSettings()
    body: BodySettings = BodySettings()
    train: LoopSettings = LoopSettings()
    eval: EvalSettings = EvalSettings()


def parse_words(words: list[str]) -> dict[str, str]:
    """`key=value` words as raw text: nothing is evaluated or interpolated, so `000005` stays `000005`."""
    typed: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key or key.startswith("-"):
            raise UserError(f"Cannot read {word!r}. Settings are key=value, with no dashes and no spaces; see --help.")
        if typed.setdefault(key, value) != value:
            raise UserError(f"{key} is given twice, as {typed[key]!r} and {value!r}. Keep one.")
    return typed


def as_typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def dump(settings: Settings, prefix: str = "") -> Flat:
    return flatten(settings.model_dump(mode="json"), prefix)


def walk(kind: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key of a settings class, with its field."""
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from walk(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def _listed(text: str) -> list[str]:
    if os.path.exists(text):  # noqa: PTH110 - Path.exists raises on a long text.
        return [text]
    inside = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    return [part.strip() for part in re.split("[,;]", inside) if part.strip()]


def build(kind: type[S], flat: Mapping[str, Any]) -> S:
    """Check and convert settings. Text becomes a list at commas, and `null` unsets an optional setting."""
    fields = dict(walk(kind))
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        if key not in fields:
            close = [name for name in fields if name.endswith(f".{key}")] or difflib.get_close_matches(key, fields, 1)
            hint = f"Did you mean {' or '.join(close)}?" if close else "See --help."
            raise UserError(f"There is no setting {key}. {hint}")
        if isinstance(value, str) and get_origin(fields[key].annotation) is tuple:
            value = _listed(value)
        elif value == "null" and fields[key].annotation is not str:
            value = None
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = value
    try:
        return kind.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        key = next((key for key in fields if f"{where}.".startswith(f"{key}.")), where)
        if problem["type"] == "missing":
            lacking = [name for name, field in fields.items() if field.is_required() and name not in flat]
            raise UserError(f"Give {', '.join(f'{name}=' for name in lacking)} too. See --help.") from None
        message = problem["msg"].removeprefix("Value error, ")
        subject = f"{key}={flat[key]!s:.200}: " if key in flat else f"{key}: " if key else ""
        raise UserError(f"{subject}{message}.") from None


def _count_values(root: yaml.Node | None) -> int:
    """With aliases written out, which can make a short file endless. Counting ends at the limit."""
    waiting, count = [root], 0
    while waiting and count <= MAX_YAML_VALUES:
        if isinstance(node := waiting.pop(), yaml.CollectionNode):
            inner = (
                node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
            )
            waiting, count = waiting + inner, count + len(inner)
    return count


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if (
            path.stat().st_size > MAX_YAML_BYTES
            or _count_values(yaml.compose(text := path.read_bytes(), yaml.SafeLoader)) > MAX_YAML_VALUES
        ):
            raise UserError(
                f"{path} is over {MAX_YAML_BYTES // 1000} kB or {MAX_YAML_VALUES:,} values, too much for settings."
            )
        content = yaml.safe_load(text)
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no settings.")
    return content


def check_format(path: Path, found: object, supported: int) -> None:
    if found != supported:
        raise UserError(
            f"{path} has format_version {found}, and this release reads {supported}. "
            "Upgrade mvh-models, or check that it wrote this file."
        )
