"""Noticing that the job has been asked to stop."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """Note SIGTERM and Ctrl-C instead of dying, so that all ranks can save at one step."""
    request = StopRequest()

    def note(number: int, frame: object) -> None:
        request.signal = number

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_with_launcher() -> None:
    """A launcher that is killed outright passes no signal on, and its orphan would keep the run folder locked."""
    if "ACCELERATE_MIXED_PRECISION" not in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        return
    launcher = os.getppid()

    def watch() -> None:
        while os.getppid() == launcher:
            time.sleep(0.2)
        os.dup2(1, 2)  # Standard error was a pipe to the launcher.
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
