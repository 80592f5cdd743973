"""Whether a run's memory stays flat: its resident size after each tenth of the steps, and its wait for data.

    python -m benchmarks.memory model=NAME [key=value ...]

It takes the words of `mvh train`. Linux only.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        train, log = Path(__file__).parents[1] / "train.py", Path(folder, "metrics.jsonl")
        words = [*sys.argv[1:], "train.log_every=1", f"out={folder}"]
        process = subprocess.Popen([sys.executable, train, *words], stdout=subprocess.DEVNULL)
        sizes: dict[int, float] = {}
        while process.poll() is None:
            if log.is_file():
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                sizes.setdefault(log.read_bytes().count(b"\n"), pages * 4096 / 1e9)
            time.sleep(0.5)
        if process.returncode:
            sys.exit(process.returncode)
        rows = [json.loads(line) for line in log.read_text().splitlines()]
    for start in range(0, len(rows), tenth := max(len(rows) // 10, 1)):
        size = max((size for step, size in sizes.items() if start <= step < start + tenth), default=float("nan"))
        wait = statistics.fmean(row["data_wait"] for row in rows[start : start + tenth])
        print(f"to step {start + tenth}, {rows[start]['stage']}: {size:.2f} GB, waiting {wait:.1%}")


if __name__ == "__main__":
    main()
