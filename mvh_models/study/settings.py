"""What `mvh study` is told, and what a table's file in `configs/study` says."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from mvh_models.config import Count, Folder, Natural, Settings, read_yaml
from mvh_models.errors import UserError
from mvh_models.paths import bundled

TABLES = ("III", "IV", "V", "VI", "VII", "VIII", "IX", "X")
Value = int | float | str


class StudySettings(Settings):
    table: str
    """III to X, also as 3 to 10, or a YAML file like those in configs/study."""
    out: Folder | None = None
    """The study's folder; by default under studies/. The same command continues it."""
    models: tuple[str, ...] = ()
    """Those of the table's models to run; by default all."""
    values: Annotated[tuple[str, ...], Field(max_length=100)] = ()
    """The rows: values of the setting that the table varies, such as numbers of outfits."""
    seeds: Annotated[tuple[Natural, ...], Field(min_length=1, max_length=100)] = (0,)
    """Each run is repeated with these, and the table gives means and deviations."""
    subjects: Count = 20
    """For a model of one outfit, the most outfits of data.root to average over."""
    target: Folder | None = None
    """For table V with data.root, the dataset to fine-tune and test on."""
    list: bool = False
    """Check the inputs, and print the jobs with their numbers instead of running them."""
    job: Natural | None = None
    """Run only the job with this number, from 0, as one task of a job array."""


class Scale(Settings):
    values: tuple[Value, ...] = ()
    """Of the varied setting, one for each row."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """For every run, as on the command line. Under a model's name, for that model's runs."""
    scores: Annotated[dict[str, str], Field(min_length=1)]
    """From a column's heading to the score in metrics.json."""
    evaluate: dict[str, Value | None] = Field(default_factory=dict)
    """Settings of a further `mvh evaluate`, for scores that training does not give."""


class Published(Settings):
    rows: tuple[Value, ...] = ()
    scores: tuple[str, ...] = ()
    figures: dict[str, tuple[tuple[float, ...], ...]] = Field(default_factory=dict)
    """For each model, a list of scores for each row."""


class Table(Settings):
    title: str
    models: Annotated[tuple[str, ...], Field(min_length=1)]
    heading: str
    """Of the rows."""
    vary: str | None = None
    """The setting that differs between rows. Without it the rows are: from scratch, pretrained, and fine-tuned."""
    small: Scale
    """On procedural people."""
    full: Scale
    """With data.root."""
    published: Published = Published()
    data: str = ""
    """The paper's data, split, model and protocol, to be printed beside the study's own."""
    split: str = ""
    model: str = ""
    protocol: str = ""

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if self.vary and not (self.small.values and self.full.values):
            raise ValueError("vary needs values in both small and full")
        shape = [len(self.published.scores)] * len(self.published.rows)
        if any([len(row) for row in rows] != shape for rows in self.published.figures.values()):
            raise ValueError("published.figures needs one figure for each of published.rows and published.scores")
        return self


def read_table(text: str) -> tuple[str, Table]:
    """With a name for its folder."""
    numbers = {str(number): name for number, name in enumerate(TABLES, 3)}
    name = numbers.get(text, text.upper())
    path = bundled("configs") / "study" / f"{name}.yaml" if name in TABLES else Path(text).expanduser()
    if not path.is_file():
        raise UserError(f"There is no table {text!r}. Choose from {', '.join(TABLES)}, or name a YAML file.")
    try:
        return path.stem, Table.model_validate(read_yaml(path))
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
