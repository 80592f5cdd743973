"""Progress bars for terminals and for log files."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

LOG_FILE_SECONDS = 30


def progress(items: Iterable[Any] | None, name: str, **options: Any) -> tqdm:
    """On standard output, as `accelerate launch` turns standard error into a pipe. A log file gets few redraws."""
    interval = 0.5 if sys.stdout.isatty() else LOG_FILE_SECONDS
    return tqdm(items, name, file=sys.stdout, mininterval=interval, maxinterval=2 * interval, delay=0.5, **options)


@contextmanager
def quiet_transformers(warnings: bool = True) -> Iterator[None]:
    """Without its progress bars. Only a caller that checks for missing weights itself may do without its warnings."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(verbosity if warnings else logging.ERROR)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
