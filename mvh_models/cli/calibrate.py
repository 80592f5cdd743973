"""`mvh calibrate`."""

from mvh_models.annotate.settings import CalibrateSettings
from mvh_models.cli.usage import list_settings
from mvh_models.config import build


def describe(typed: dict[str, str]) -> str:
    return list_settings(CalibrateSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(CalibrateSettings, typed)

    from mvh_models.annotate.calibration.run import calibrate

    calibrate(settings)
    return 0
