"""`mvh train`, and `train.py`."""

import time

from mvh_models.cli.usage import CHOOSE_A_MODEL, list_settings
from mvh_models.config import RunSettings
from mvh_models.engine.recipe import preset_values, resolve, run_settings_type
from mvh_models.engine.stopping import stop_with_launcher

OUT = f"  {'out=runs/NAME':<36} The run folder; the same command on the same folder resumes."


def describe(typed: dict[str, str]) -> str:
    if "model" not in typed:
        return f"{OUT}\n{list_settings(RunSettings)}\n\n{CHOOSE_A_MODEL}"
    values = preset_values(typed["model"], typed.get("preset", "demo"), "init" in typed)
    return f"{OUT}\n{list_settings(run_settings_type(typed['model']), values)}"


def run(typed: dict[str, str]) -> int:
    started = time.monotonic()
    stop_with_launcher()
    recipe, out = resolve(typed)
    from mvh_models.engine.run import train

    return train(recipe, out, started) or 0
