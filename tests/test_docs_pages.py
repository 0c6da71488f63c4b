"""The manual's links, its list of names and its pictures match the project."""

import ast
import inspect
import pkgutil
import re
import runpy
import sys

import numpy as np
import pytest

import gpuseg
from gpuseg.stages.spectral import CutOptions
from tests.manual import DOCS, PAGES, ROOT, prose

API = prose(DOCS / "api.md")
#: Each name that begins a row or an item, and its parameters if they are given.
ENTRIES = dict(re.findall(r"^[|-] `([\w.]+)(\(.*?\))?`", API, re.MULTILINE))
NEVER_CALLED = {"Hierarchy", "Hierarchy.linkage", "Hierarchy.n_leaves", "Hierarchy.strengths"}
NEVER_CALLED |= {"graph.QMatrix", "io.ImageFileError"}
LARGEST_PICTURE = 300_000  # bytes


def links(page):
    """The file and the anchor of each link that stays inside the project."""
    targets = [target.partition("#") for target in re.findall(r"\]\(([^):]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page.resolve(), anchor) for path, _, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name} has no #{anchor}"


def test_every_page_is_in_the_readme_and_every_picture_on_a_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links(ROOT / "README.md")}
    shown = {path.name for page in PAGES for path, _ in links(page) if path.parent.name == "images"}
    assert shown == {path.name for path in (DOCS / "images").iterdir()} - {"photo.jpg"}


def test_the_api_page_has_every_public_name():
    pytest.importorskip("sklearn")
    public = set()
    for name in (*gpuseg.__all__, "cluster"):
        value = getattr(gpuseg, name)
        public |= {f"{name}.{member}" for member in value.__all__} if inspect.ismodule(value) else {name}
    members = {f"Hierarchy.{name}" for name in dir(gpuseg.hierarchy([[0]])) if not name.startswith("_")}
    assert members == {name for name in ENTRIES if name.startswith("Hierarchy.")}
    assert public - ENTRIES.keys() == set()
    options = re.search(r"\[options\]\S* are (.*)", API)[1]
    assert tuple(re.findall(r"`(\w+)`", options)) == CutOptions._fields


@pytest.mark.parametrize("name", sorted(ENTRIES.keys() - NEVER_CALLED))
def test_the_api_page_has_the_real_signature(name):
    if name.startswith("cluster."):
        pytest.importorskip("sklearn")
    value = pkgutil.resolve_name(f"gpuseg.{name}")
    real = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    real = inspect.Signature([each for each in real if each.name != "self"])
    written, real = (ast.unparse(ast.parse(f"def f{signature}: ...")) for signature in (ENTRIES[name], real))
    assert written == real


def test_the_script_draws_the_pictures_that_the_manual_has(tmp_path, monkeypatch):
    pil = pytest.importorskip("PIL.Image")
    pytest.importorskip("matplotlib")
    pytest.importorskip("sklearn")
    monkeypatch.setattr(sys, "argv", ["draw.py", str(tmp_path)])
    runpy.run_path(str(DOCS / "figures" / "draw.py"), run_name="__main__")
    kept = [path for path in (DOCS / "images").iterdir() if path.name != "photo.jpg"]
    assert {path.name for path in kept} == {path.name for path in tmp_path.iterdir()}
    for path in kept:
        assert path.stat().st_size < LARGEST_PICTURE
        with pil.open(path) as old, pil.open(tmp_path / path.name) as new:
            assert old.size == new.size
            # Coarsely, as another Matplotlib may move a panel by a pixel.
            before, after = (np.asarray(picture.convert("RGB").reduce(16), float) for picture in (old, new))
        assert np.abs(before - after).mean() < 5, f"{path.name} is out of date; run python docs/figures/draw.py"
