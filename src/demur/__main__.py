"""The command line as a program of its own: `demur`, or `python -m demur`."""

import gc
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from demur.cli import main


class _LeanFinder(PathFinder):
    """Python's finder of modules, to which pandas and scikit-learn look not installed.

    No command uses them. Arrow and LightGBM would still import them, which doubles the time of a
    short command.
    """

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if name in ("pandas", "sklearn") else super().find_spec(name, path, target)


def run() -> None:
    """Run `main` with savings that would harm a program that goes on afterwards."""
    # Dask compares the packages that it finds here with those on the cluster.
    if not any(argument.startswith("--scheduler") for argument in sys.argv):
        sys.meta_path[:] = [_LeanFinder if each is PathFinder else each for each in sys.meta_path]
    try:
        main()
    finally:
        gc.freeze()  # Python would otherwise search every object for cycles as it exits.


if __name__ == "__main__":
    run()
