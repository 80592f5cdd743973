"""Named arrays from NPZ files and pickles, without running code from either."""

import _codecs
import copyreg
import io
import pickle
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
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
    """One array of an NPZ file; NumPy pickles those that hold objects."""
    stream = io.BytesIO(stream.read())
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    if read_header(stream)[2].hasobject:
        return _Unpickler(stream, encoding="latin1").load()[()]
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_arrays(path: Path, keys: Collection[str] | None = None) -> dict[str, Any]:
    """The entries of an NPZ file or a pickled dictionary, or only those of `keys` that it has.

    Chumpy and sparse matrices come back as plain arrays.
    """
    try:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = {name.removesuffix(".npy"): name for name in archive.namelist()}
                stored = {k: _read_npy(archive.open(name)) for k, name in names.items() if keys is None or k in keys}
        else:
            with path.open("rb") as stream:
                stored = _Unpickler(stream, encoding="latin1").load()
        return {key: _dense(value) for key, value in stored.items() if keys is None or key in keys}
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(f"Cannot read {path}: {error}. Restore it from its source.") from error
