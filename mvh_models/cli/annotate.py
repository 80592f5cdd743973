"""`mvh annotate`."""

from mvh_models.annotate.settings import AnnotateSettings
from mvh_models.cli.usage import list_settings
from mvh_models.config import build


def describe(typed: dict[str, str]) -> str:
    return list_settings(AnnotateSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(AnnotateSettings, typed)

    from mvh_models.annotate.run import annotate

    annotate(settings)
    return 0
