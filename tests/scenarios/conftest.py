from tests.cli.conftest import demur
from tests.service.conftest import serve

__all__ = ["demur", "serve"]
