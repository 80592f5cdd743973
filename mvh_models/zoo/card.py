"""Model cards, and the table of scores that cards and commands share."""

from pathlib import Path
from typing import Any

import yaml

from mvh_models.config import ModelSettings
from mvh_models.zoo.registry import find_family

PROCEDURAL_TERMS = (
    "These weights saw only procedural people, built on MakeHuman's CC0 body, and no photograph. "
    "Expect less of them on real captures, and fine-tune with `init=`."
)
CAPTURE_TERMS = (
    "These weights were trained on captures and are bound by those captures' terms. "
    "MVHumanNet allows non-commercial use only and forbids passing on derivatives."
)
SCORES = "## Scores"


def score_table(scores: dict[str, float | None]) -> str:
    """Markdown, with a row per score and a column for the model and for each baseline."""
    cells = {key.rpartition("/")[::2]: value for key, value in scores.items()}
    columns, metrics = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))

    def text(value: float | None) -> str:
        return "missing" if value is None else f"{value:.4f}" if abs(value) < 2 else f"{value:.2f}"

    width = max(13, *map(len, metrics))
    rows = [["score", *(column or "model" for column in columns)], ["-" * width] * (len(columns) + 1)]
    rows += [[metric, *(text(cells.get((column, metric))) for column in columns)] for metric in metrics]
    return "\n".join("| " + " | ".join(cell.ljust(width) for cell in row) + " |" for row in rows)


def _front_matter(name: str, procedural_only: bool) -> str:
    """What the Hub reads. It grants no licence: that is for the weights' owner to do, where their data allows it."""
    fields: dict[str, Any] = {"library_name": "mvh-models", "tags": [name, "human"]}
    if not procedural_only:
        fields |= {"license": "other", "license_name": "training-data-terms"}
    return f"---\n{yaml.safe_dump(fields, sort_keys=False)}---"


def scores_section(card: Path) -> str:
    """The end of a card from its scores on, ready to append to another; empty if it has none."""
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    return "".join(text.partition(f"\n{SCORES}\n")[1:])


def _training_section(settings: ModelSettings, training: dict[str, Any]) -> list[str]:
    commands = [*training.get("earlier_commands", []), training["command"]]
    terms = training.get("terms", [])
    data = "" if terms and training["procedural_only"] else f", on {training['data']}"
    return [
        "## Training",
        "\n".join(f"    {command}" for command in commands),
        ("Each command starts from the weights of the one before. " if len(commands) > 1 else "")
        + f"Step {training['step']} of {training['steps']}{data}.",
        *terms,
        CAPTURE_TERMS if not training["procedural_only"] else "" if settings.origins() or terms else PROCEDURAL_TERMS,
    ]


def model_card(
    settings: ModelSettings, training: dict[str, Any], scores: dict[str, float | None] | None, diffusers: bool = False
) -> str:
    """A folder without a training command only combines published weights."""
    loader = "diffusers" if diffusers else "`mvh_models.load`, or pass it as `checkpoint=`"
    borrowed = ", ".join("a local copy" if Path(name).is_absolute() else f"`{name}`" for name in settings.origins())
    sections = [
        _front_matter(settings.name, training["procedural_only"] and not training.get("terms")),
        f"# {settings.name}",
        find_family(settings.name).summary + f" Load this folder with {loader}.",
        borrowed and f"It is built on published weights, whose own licences and terms of use apply: {borrowed}.",
        *(_training_section(settings, training) if training["command"] else []),
    ]
    if scores:
        sections += [SCORES, "On the run's held-out set, beside its baselines.", score_table(scores)]
    return "\n\n".join(filter(None, sections)) + "\n"
