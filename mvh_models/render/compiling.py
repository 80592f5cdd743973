"""How kernels are compiled by Numba, and run on as many threads as PyTorch uses."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

Index = np.uint64
"""Unsigned, or each access is checked for counting from the end, and loops are not vectorised."""
inline = numba.njit(inline="always", error_model="numpy")
small = numba.njit(cache=True, error_model="numpy")
_compiled = partial(numba.njit, cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
serial: Callable[[Any], Any] = _compiled()
embedded: Callable[[Any], Any] = _compiled(forceinline=True)
"""Inlined by LLVM, where `inline` has Numba do it."""
kernel: Callable[[Any], Any] = _compiled(parallel=True)


def follow_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Starting Numba's pool resets the OpenMP thread count that PyTorch shares with it.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
