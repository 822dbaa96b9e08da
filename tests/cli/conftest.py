import io
import shlex
from typing import NamedTuple

import pandas as pd
import pytest

from skcr.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_table(io.StringIO(self.out))


@pytest.fixture
def skcr(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main([*shlex.split(line), "--jobs", "1"])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def refused(skcr, tmp_path):
    """Run a mistaken command, which must give one line and change no file. Return the line."""

    def run(line):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
        result = skcr(f"{line} --quiet")
        assert result.status != 0
        assert result.out == ""
        [message] = result.err.splitlines()
        assert message.startswith("skcr: error: ")
        assert before == {p: p.stat().st_mtime_ns for p in tmp_path.rglob("*") if p.is_file()}
        return message

    return run
