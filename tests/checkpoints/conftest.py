import pytest

from tests.cli.conftest import demur

pytest.register_assert_rewrite("tests.checkpoints.format2")

__all__ = ["demur"]
