import sys

import pytest

from gustfront.core import startup
from gustfront.core.errors import import_extra


def test_a_hidden_library_returns_when_an_extra_is_imported(monkeypatch):
    monkeypatch.setattr(startup, "_PROBED_BY_XARRAY", ("colorsys", "json"))
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    loaded = __import__("json")
    startup.hide_unused_libraries()
    with pytest.raises(ImportError):
        __import__("colorsys")
    assert import_extra("colorsys", "all", "this test").rgb_to_hsv(0, 0, 0) == (0, 0, 0)
    assert sys.modules["json"] is loaded
