"""Named arrays from NumPy, JSON and pickle files, without running code from any."""

import _codecs
import copyreg
import io
import json
import pickle
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy._core import multiarray, numeric
from numpy.lib import format as npy

from mvh_models.errors import DataError


class _Stored:
    """Receives the attributes of a class that is not imported."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


class _Chumpy(_Stored):
    def dense(self) -> np.ndarray:
        return _dense(self.state["x"])


class _ChumpySelection(_Stored):
    """Entries picked from another array; MANO-derived files keep `shapedirs` this way."""

    def dense(self) -> np.ndarray:
        picked = _dense(self.state["a"]).ravel()[self.state["idxs"]]
        return picked.reshape(self.state.get("preferred_shape") or picked.shape)


class _SparseRows(_Stored):
    transposed = False

    def dense(self) -> np.ndarray:
        matrix = np.zeros(self.state.get("_shape") or self.state["shape"])
        rows = np.repeat(np.arange(len(self.state["indptr"]) - 1), np.diff(self.state["indptr"]))
        np.add.at(matrix.T if self.transposed else matrix, (rows, self.state["indices"]), self.state["data"])
        return matrix


class _SparseColumns(_SparseRows):
    transposed = True


def _torch_storage(payload: bytes) -> Any:
    """Pickled tensors nest a second pickle, which PyTorch's own hook would load unrestricted."""
    return torch.load(io.BytesIO(payload), map_location="cpu", weights_only=True)


_MALFORMED = (EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "_reconstruct"): multiarray._reconstruct,
    ("numpy", "scalar"): multiarray.scalar,
    ("numpy", "_frombuffer"): numeric._frombuffer,  # type: ignore[attr-defined]
    ("scipy", "csc_matrix"): _SparseColumns,
    ("scipy", "csc_array"): _SparseColumns,
    ("scipy", "csr_matrix"): _SparseRows,
    ("scipy", "csr_array"): _SparseRows,
    ("chumpy", "Ch"): _Chumpy,
    ("chumpy", "Select"): _ChumpySelection,
    ("torch", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch", "_load_from_bytes"): _torch_storage,
    ("copyreg", "_reconstructor"): copyreg._reconstructor,  # type: ignore[attr-defined]
    ("builtins", "object"): object,
    ("builtins", "set"): set,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): _codecs.encode,
}
_PYTHON_2_NAMES = {"copy_reg": "copyreg", "__builtin__": "builtins"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        key = (_PYTHON_2_NAMES.get(package, package), name)
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain array data")
        return _ALLOWED[key]


def _dense(value: Any) -> Any:
    return value.dense() if isinstance(value, _Chumpy | _ChumpySelection | _SparseRows) else value


def _read_npy(stream: IO[bytes]) -> Any:
    """One array; NumPy pickles those that hold objects."""
    stream = io.BytesIO(stream.read())
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    if read_header(stream)[2].hasobject:
        return _Unpickler(stream, encoding="latin1").load()[()]
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in reading or picking apart a file as a fault of that file."""
    try:
        yield
    except (*_MALFORMED, OSError, pickle.UnpicklingError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"it has no entry {error}" if isinstance(error, KeyError) else error
        raise DataError(f"Cannot read {path}: {problem}. Restore it from its source.") from error


def read_value(path: Path) -> Any:
    """The content of a JSON, NPY or pickle file."""
    with reading(path), path.open("rb") as stream:
        if path.suffix.lower() == ".json":
            return json.load(stream)
        return _read_npy(stream) if path.suffix.lower() == ".npy" else _Unpickler(stream, encoding="latin1").load()


def read_arrays(path: Path, keys: Collection[str] | None = None) -> dict[str, Any]:
    """The entries of an NPZ file or a pickled dictionary, or only those of `keys` that it has.

    Chumpy and sparse matrices come back as plain arrays.
    """
    with reading(path):
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = {name.removesuffix(".npy"): name for name in archive.namelist()}
                stored = {k: _read_npy(archive.open(name)) for k, name in names.items() if keys is None or k in keys}
        else:
            stored = read_value(path)
        return {key: _dense(value) for key, value in stored.items() if keys is None or key in keys}
