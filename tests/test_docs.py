"""The manual's samples run, its links lead somewhere, and it names every layer."""

import re
from pathlib import Path

import pytest

from complextorch_fast import nn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page):
    """Blocks marked ``python`` run. Those marked ``py`` are excerpts of the source."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def names_in(text):
    """The names in backquotes, with ``Conv1d/2d/3d`` spelt out."""
    names = []
    for stem, ranks in re.findall(r"`(\w+?)(1d/2d/3d)?`", text):
        names += [stem + rank for rank in ranks.split("/")]
    return names


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "sample"}
    for sample in samples(page):
        exec(compile(sample, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_index_names_every_layer():
    layers = {name for name, value in vars(nn).items() if isinstance(value, type)}
    assert layers <= set(names_in((ROOT / "docs/layers.md").read_text()))


def test_each_alias_is_the_layer_beside_it():
    table = (ROOT / "docs/layers.md").read_text().partition("| Alias | Layer |")[2]
    rows = re.findall(r"^\| (.*) \| (.*) \|$", table, re.MULTILINE)
    assert rows
    for aliases, layers in (map(names_in, row) for row in rows):
        for index, alias in enumerate(aliases):
            assert getattr(nn, alias) is getattr(nn, layers[index % len(layers)])
