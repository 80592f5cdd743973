"""Running Numba's kernels on as many threads as PyTorch uses."""

import numba
import torch


def follow_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Starting Numba's pool resets the OpenMP thread count that PyTorch shares with it.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
