"""Progress bars for terminals and for log files."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOG_FILE_SECONDS = 30


def progress(items: Iterable[Any] | None, name: str, **options: Any) -> tqdm:
    """On standard output, as `accelerate launch` turns standard error into a pipe. A log file gets few redraws."""
    interval = 0.5 if sys.stdout.isatty() else LOG_FILE_SECONDS
    return tqdm(items, name, file=sys.stdout, mininterval=interval, maxinterval=2 * interval, delay=0.5, **options)
