import gc
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

from doo.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--check-bounds", action="store_true", help="check every index in native code")


def pytest_configure(config):
    if config.getoption("check_bounds"):
        from support.bounds_checking import enable_bounds_checks

        enable_bounds_checks()


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def doo(tmp_path, monkeypatch, capsys):
    """Runs the `doo` command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["doo", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            main()
        gc.unfreeze()
        return CommandResult(caught.value.code, *capsys.readouterr())

    return run_command
