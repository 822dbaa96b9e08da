import re
import subprocess
import sys
from pathlib import Path

import pytest

from skcr import cli
from skcr.cli import _ranking


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "skcr", "regress", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--participants" in result.stdout
    assert "skcr.cli" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("command", ["demo", "check", "rank", "evaluate", "regress"])
def test_help(skcr, command):
    result = skcr(f"{command} --help")
    assert (result.status, result.out.split()[:3]) == (0, ["usage:", "skcr", command])


def test_the_demo_needs_no_matplotlib_and_its_suggestions_run(skcr, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = skcr("demo --save 'my data'")
    assert result.status == 0, result.err
    assert all(word in result.out for word in ("rank", "AUC50", "R²", "true_effect"))
    lines = [line.removeprefix("  skcr ") for line in result.out.splitlines()[-3:]]
    assert all(len(skcr(line).table) > 3 for line in lines)
    assert "not empty" in refused("demo --save 'my data'")
    assert "matplotlib" in refused(f"{lines[1]} --report a.html")


def test_an_interruption_is_one_line(skcr, monkeypatch):
    def interrupt(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(_ranking, "check", interrupt)
    assert skcr("check .") == (130, "", "skcr: interrupted\n")


def test_the_remedies_that_become_options_are_still_the_librarys():
    paths = Path(cli.__file__).parents[1].glob("*/*.py")
    source = "".join(path.read_text("utf-8") for path in paths if path.parent.name != "cli")
    source = re.sub(r'"\n +f?"', "", source)  # messages that span lines
    assert [remedy for remedy in cli._OPTIONS if remedy not in source] == []
