"""`mvh view`."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mvh_models.cli.usage import list_settings
from mvh_models.config import Axis, BodySettings, Present, Settings, build

POSITIONAL = "path"
PAUSE = 2
"""Seconds between looks for a newer result."""


class ViewSettings(Settings):
    path: Present
    """A capture or a folder of them, a run or result folder, or a PLY, GLB or OBJ file."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to serve on. There is no password, so from another machine prefer ssh -L 8080:localhost:8080."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """If it is taken, the next free one is used."""
    up: Axis | None = None
    """The world's up axis; by default a capture's own, and for a file a guess."""
    body: BodySettings = BodySettings()


def describe(typed: dict[str, str]) -> str:
    return list_settings(ViewSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(ViewSettings, typed)

    from mvh_models.viewer.page import open_page

    with open_page(Path(settings.path), settings.host, settings.port, settings.up, settings.body) as page:
        print(f"Open http://{settings.host}:{page.server.get_port()} in a browser. Ctrl-C ends it.", flush=True)
        try:
            while True:
                time.sleep(PAUSE)
                page.refresh()
        except KeyboardInterrupt:
            return 0
