"""Writing so that a reader, or a restarted job, sees the whole result or none of it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mvh_models.errors import UserError

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a name beside `path` to write a file or a folder to, then rename it into place.

    An existing file is replaced; an existing folder is an error. `durable` flushes to the disk first.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        for file in (partial, *partial.rglob("*")) if durable else ():
            if file.is_file():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        remove(partial)


@contextmanager
def locked(folder: Path, refusal: str, patience: float = 0) -> Iterator[None]:
    """Keeps other commands out of a folder. The operating system frees the lock however its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=patience)
    except Timeout:
        raise UserError(refusal) from None
    with held:
        yield


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left in `folder`. The caller holds the folder's lock."""
    for path in folder.glob(f"{PARTIAL}*"):
        remove(path)
