"""A missing extra gives a command that installs it, however netsim itself was installed."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from netsim.core.errors import EXTRAS, InputError, import_extra

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_names_this_python_and_the_packages_of_the_extra(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, "absent", None)
    with pytest.raises(InputError, match=f"'{extra}' extra") as caught:
        import_extra("absent", extra)
    command = shlex.split(str(caught.value).partition("run: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", *PROJECT["optional-dependencies"][extra]]
