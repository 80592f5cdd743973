"""What decides a set of procedural people."""

from typing import Annotated, Literal

from pydantic import Field

from mvh_models.config import Folder, Natural, PeopleSettings


class SynthSettings(PeopleSettings):
    seed: Natural = 0
    """The same seed gives the same people."""
    clips: Annotated[int, Field(ge=0, le=100)] = 0
    """Least number of actions per outfit; those beyond the frames' are skeleton clips without pictures."""
    background: Literal["studio", "cluttered", "mixed"] = "mixed"
    """mixed gives a third of the outfits a cluttered room."""
    motions: Folder | None = None
    """A folder of BVH or AMASS files to perform in place of the built-in actions."""
    shapes: Folder | None = None
    """A folder of files with the open body's betas, such as dspp's samples, in place of the built-in shapes."""
    wardrobe: Folder | None = None
    """A folder of MakeHuman assets (.mhclo) to wear in place of the built-in clothes, shoes and hair."""
