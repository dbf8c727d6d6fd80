"""The only code that imports Numba or llvmlite, much of it through their private interfaces.

Look here first when a new release of Numba fails to compile. `pyproject.toml` caps its version.
"""

from demur.core._numba import vectors

vectors.implement()
