"""The manual's examples run, its links lead somewhere, and it lists every public name."""

import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}
MODULES = (
    "",
    ".builders",
    ".datasets",
    ".io",
    ".metrics",
    ".model_selection",
    ".plotting",
    ".ranking",
    ".report",
    ".tensor",
)


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in TEXT[p]], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", TEXT[page], re.DOTALL):
        exec(compile(block, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXT[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", TEXT[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("name", MODULES)
def test_public_names_are_listed_and_have_examples(name):
    module = import_module(f"skcr{name}")
    for public in module.__all__:
        assert f"`{public}`" in TEXT[ROOT / "docs/api.md"]
        doc = getattr(module, public).__doc__
        assert ">>>" in doc or "result of" in doc, public
