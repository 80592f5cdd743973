"""`checkpoints/index.yaml`: the weights that have a name, and where their files come from."""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from mvh_models.config import Count, Settings, read_yaml
from mvh_models.errors import UserError
from mvh_models.io.hub import cached_folder, local_folder
from mvh_models.paths import bundled


class Source(Settings):
    """Files of one Hub repository or folder."""

    location: str
    files: Annotated[tuple[str, ...], Field(min_length=1)]
    """Patterns, each of which must match a file; `*` also matches `/`."""
    revision: str | None = None
    """A commit, tag or branch; by default main."""
    sha256: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(default_factory=dict)
    """By file name."""
    convert: dict[str, str | None] = Field(default_factory=dict)
    """Pickles to convert to safetensors, each with the entry that holds its weights, or null for the usual ones."""

    @model_validator(mode="after")
    def _names_are_fetched(self) -> Self:
        for name in (*self.sha256, *self.convert):
            if not any(fnmatchcase(name, pattern) for pattern in self.files):
                raise ValueError(f"{name} is not among the files")
        return self

    def is_cached(self) -> bool:
        return cached_folder(self.location, self.files, self.revision) is not None

    def commit(self) -> str:
        return self.fetch().name  # The Hub's cache names a snapshot by its commit.

    def fetch(self, recheck: bool = False) -> Path:
        """The folder with these files. `as_safetensors` then finds the conversion of each pickle in it ready."""
        folder = local_folder(self.location, self.files, self.revision, sha256=self.sha256, recheck=recheck)
        for name, entry in self.convert.items():
            from mvh_models.io.state_dicts import as_safetensors

            as_safetensors(folder / name, entry)
        return folder


class Listing(Settings):
    summary: str
    licence: str
    training_data: str
    opened: bool
    """Whether the real files have been loaded by this code."""
    alternative: str | None = None
    """For a small bundled model, the name of published weights that inference points to."""
    sources: dict[str, Source] = Field(default_factory=dict)
    """By part. A bundled checkpoint has none, and a part named `model` is a model folder."""
    size: Count | None = None
    """Bytes to download, where they have been measured."""


@cache
def read_index() -> dict[str, Listing]:
    path = bundled("checkpoints") / "index.yaml"
    index = {}
    for name, content in read_yaml(path).items():
        try:
            index[name] = Listing.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{path}: {'.'.join(map(str, (name, *problem['loc'])))}: {problem['msg']}.") from None
    return index
