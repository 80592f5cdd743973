"""The same as `mvh infer`; see `python infer.py --help`."""

import sys

from mvh_models.cli import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
