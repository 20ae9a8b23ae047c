"""The README and the manual say what the package does."""

import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import torch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += sorted(ROOT.glob("docs/benchmarks/*.md"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(read(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_of_a_page_runs_in_order(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    text, names = read(page), {"__name__": "__main__"}
    with torch.random.fork_rng(devices=[]):
        for block in BLOCK.finditer(text):
            # Blank lines in front make a traceback point at the page's own line.
            code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(code, page, "exec"), names)


def test_the_readme_links_every_page_and_nothing_missing():
    links = re.findall(r"\]\((docs/[^)#]*)", read(ROOT / "README.md"))
    linked = {ROOT / link for link in links}
    assert not [path for path in linked if not path.exists()]
    assert set(ROOT.glob("docs/*.md")) - linked == {ROOT / "docs/index.md"}


def test_the_api_page_lists_every_public_name():
    listed = {}
    for section in read(ROOT / "docs/api.md").split(".. currentmodule:: ")[1:]:
        names = listed.setdefault(section.split()[0], set())
        names.update(re.findall(r"^   (\w+)$", section, re.MULTILINE))
    public = [f"skdrift.{path.stem}" for path in ROOT.glob("skdrift/[a-z]*")]
    modules = {"skdrift", *public} - {"skdrift.py"}  # The marker py.typed.
    assert listed == {name: set(import_module(name).__all__) for name in modules}
