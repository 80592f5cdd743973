"""The same as `mvh train`; see `python train.py --help`."""

import sys

from mvh_models.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
