"""A local folder for a Hugging Face id or a folder, kept in the Hub client's own cache.

The client checks no hash and forgets a transfer when it fails. So files are fetched into its `blobs` here, and it is
left to link them into a snapshot and to find that again offline.
"""

import errno
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from mvh_models.errors import UserError
from mvh_models.io.atomic import write_text

HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
COMMIT = re.compile("[0-9a-f]{40}")
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class _Blob:
    name: str
    size: int
    digest: str
    """SHA-256 for a large file, Git's object id for a small one."""
    pinned_sha256: str | None

    def matches(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        return all(_has_digest(path, digest) for digest in {self.digest, self.pinned_sha256 or self.digest})


def _has_digest(path: Path, digest: str) -> bool:
    hasher = hashlib.sha256() if len(digest) == 64 else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hasher).hexdigest() == digest


def is_hub_id(text: str) -> bool:
    """Whether it reads as OWNER/NAME, and not as a path below a folder that is here."""
    return bool(HUB_ID.fullmatch(text)) and not Path(text).parent.exists()


def _unmatched(patterns: Sequence[str], names: Iterable[str]) -> str:
    names = list(names)
    return " or ".join(pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names))


def _files_in(folder: Path) -> list[str]:
    parents = [(Path(parent), names) for parent, _, names in os.walk(folder, followlinks=True)]
    paths = [parent / name for parent, names in parents for name in names]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def cached_folder(repository: str, patterns: Sequence[str], revision: str | None = None) -> Path | None:
    """The snapshot, if all the files asked for are here. This never uses the network."""
    from huggingface_hub import snapshot_download

    try:
        found = snapshot_download(repository, revision=revision, allow_patterns=list(patterns), local_files_only=True)
    except (OSError, ValueError):
        return None
    return None if _unmatched(patterns, _files_in(Path(found))) else Path(found)


def _list(repository: str, patterns: Sequence[str], revision: str, pins: Mapping[str, str]) -> tuple[str, list[_Blob]]:
    from huggingface_hub import HfApi, RepoFile

    api = HfApi()
    commit = api.model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS).sha or ""
    blobs = [
        _Blob(file.path, file.size, file.lfs.sha256 if file.lfs else file.blob_id, pins.get(file.path))
        for file in api.list_repo_tree(repository, revision=commit, recursive=True)
        if isinstance(file, RepoFile) and any(fnmatchcase(file.path, pattern) for pattern in patterns)
    ]
    if not all(re.fullmatch("[0-9a-f]{40,64}", name) for name in (commit, *(blob.digest for blob in blobs))):
        raise ValueError("the listing has no usable hashes")
    return commit, blobs


@contextmanager
def _transferring(what: str, partial: Path) -> Iterator[None]:
    """A broken transfer keeps its bytes for the next; a full disk gets them back."""
    try:
        yield
    except Exception as error:  # The Hub client lets the errors of its transports through as they are.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            partial.unlink(missing_ok=True)
            raise UserError(
                f"The disk of {partial.parent} has no room for {what}. Free some space, or move the cache with HF_HOME."
            ) from error
        raise UserError(
            f"The download of {what} stopped ({type(error).__name__}). Repeat the command to continue it; "
            "a gated model needs its terms accepted and `hf auth login`."
        ) from error


def _fetch(repository: str, commit: str, blob: _Blob, target: Path) -> None:
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers
    from tqdm.utils import CallbackIOWrapper

    from mvh_models.io.progress import progress

    what, partial = f"{repository}/{blob.name}", target.with_suffix(".incomplete")
    url, headers = hf_hub_url(repository, blob.name, revision=commit), build_hf_headers()
    with _transferring(what, partial), partial.open("ab") as stream:
        done = stream.tell()
        if shutil.disk_usage(target.parent).free < blob.size - done:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with progress(None, what, total=blob.size, initial=done, unit="B", unit_scale=True) as bar:
            counted = CallbackIOWrapper(lambda _: bar.update(stream.tell() - bar.n), stream, "write")
            if done < blob.size:
                http_get(url, counted, resume_size=done, headers=headers, expected_size=blob.size)  # type: ignore
        stream.flush()
        os.fsync(stream.fileno())
    if not blob.matches(partial):
        partial.unlink()
        raise UserError(
            f"{what} does not have the hash {blob.pinned_sha256 or blob.digest}, so it was discarded. Repeat the "
            "command; if this recurs, the file has changed at its source or a proxy alters it."
        )
    partial.replace(target)


def _download(repository: str, revision: str, commit: str, blobs: list[_Blob], recheck: bool) -> Path:
    from filelock import FileLock
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.file_download import repo_folder_name

    storage = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"))
    snapshot = storage / "snapshots" / commit
    is_sound = _Blob.matches if recheck else lambda _, path: path.is_file()
    wanted = [blob for blob in blobs if not is_sound(blob, snapshot / blob.name)]
    for blob in wanted:
        target = storage / "blobs" / blob.digest
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(storage.parent / ".locks" / storage.name / f"{blob.digest}.lock"):
            if not blob.matches(target):
                _fetch(repository, commit, blob, target)
                (snapshot / blob.name).unlink(missing_ok=True)
    if wanted:
        try:
            snapshot_download(repository, revision=commit, allow_patterns=[escape(blob.name) for blob in blobs])
        except Exception as error:
            raise UserError(f"{repository} was not completed ({type(error).__name__}). Repeat the command.") from error
    # Last, so that the earlier version stays usable offline until this one is whole.
    reference = storage / "refs" / revision
    if revision != commit and not (reference.is_file() and reference.read_text() == commit):
        write_text(reference, commit)
    return snapshot


def local_folder(
    location: str,
    patterns: Sequence[str],
    revision: str | None = None,
    *,
    sha256: Mapping[str, str] | None = None,
    recheck: bool = False,
) -> Path:
    """A folder in which each of `patterns` matches a file: `location` itself, or that Hub repository's snapshot.

    A cached commit needs no network. A branch is looked up, and its cached version serves if the Hub does not answer.
    Downloads must match the Hub's hashes, and `sha256` by file name; `recheck` also hashes what is already cached.
    """
    if (folder := Path(location).expanduser()).is_dir():
        if absent := _unmatched(patterns, _files_in(folder)):
            raise UserError(f"{folder} has no {absent}. Name the folder that holds them.")
        return folder
    if not HUB_ID.fullmatch(location):
        raise UserError(f"{location} is neither a folder nor a Hugging Face id, which reads OWNER/NAME.")
    revision, pins = revision or "main", sha256 or {}
    cached = cached_folder(location, patterns, revision)
    if cached and COMMIT.fullmatch(revision) and not recheck:
        return cached
    try:
        commit, blobs = _list(location, patterns, revision, pins)
    except Exception as error:  # As above.
        if cached is None:
            raise UserError(
                f"{location} is not a folder here, and Hugging Face did not give it ({type(error).__name__}). Check "
                "the name, your network, and `hf auth login` for a private model. For a machine without a network, "
                "run `mvh download` first on one that shares its cache."
            ) from error
        if recheck and (damaged := [name for name, digest in pins.items() if not _has_digest(cached / name, digest)]):
            raise UserError(f"{cached / damaged[0]} is damaged. Repeat the command with a network.") from error
        return cached
    if absent := _unmatched(patterns, (blob.name for blob in blobs)):
        raise UserError(f"{location} has no {absent} at revision {revision}. Check that it is the model you meant.")
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        return _download(location, revision, commit, blobs, recheck)
