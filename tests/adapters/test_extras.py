import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize("extra", ["river", "sklearn"])
def test_a_missing_extra_is_named(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    monkeypatch.delitem(sys.modules, f"demur.adapters.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        import_module(f"demur.adapters.{extra}")
