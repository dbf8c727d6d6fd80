import pkgutil
import re
from pathlib import Path

import pytest

import demur

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
NAMES = sorted(set(re.findall(r"`(demur(?:\.\w+)+)`", PAGE)))


def test_every_export_is_documented():
    assert {f"demur.{name}" for name in demur.__all__} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_every_documented_name_exists(name):
    assert pkgutil.resolve_name(name) is not None
