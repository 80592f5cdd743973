"""OpenCV's dialect of YAML, in which calibrations are kept."""

import re
from pathlib import Path

import numpy as np
import yaml

from mvh_models.errors import UserError

MAX_BYTES = 1_000_000


def read_opencv_yaml(path: Path) -> dict[str, np.ndarray]:
    """Every matrix and number in the file, flattened; lists of names and other text are left out."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a calibration.")
        text = re.sub(r"(?m)^%YAML.*$", "", path.read_text(encoding="utf-8-sig"))
        # The base loader builds nothing from tags and leaves every scalar as text.
        content = yaml.load(text, yaml.BaseLoader)
    except (OSError, UnicodeError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"Cannot read the calibration {path}: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no calibration.")
    arrays = {}
    for key, value in content.items():
        try:
            if isinstance(value, dict) and "data" in value:
                arrays[key] = np.array([float(number) for number in value["data"]])
            elif isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d*)?", value):
                arrays[key] = np.array([float(value)])
        except (ValueError, TypeError) as error:
            raise UserError(f"{key} in {path} is not a list of numbers: {error}") from error
        if isinstance(value, dict) and all(str(value.get(side)).isdecimal() for side in ("rows", "cols")):
            expected = int(value["rows"]) * int(value["cols"])
            if len(arrays.get(key, ())) != expected:
                raise UserError(f"{key} in {path} should have {expected} numbers, written with decimal points.")
    return arrays
