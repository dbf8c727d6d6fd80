from tests.cli.conftest import demur

__all__ = ["demur"]
