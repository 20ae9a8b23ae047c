"""Imports point one way, as the table in docs/contributing.md says."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skdrift

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
# Each layer, from the top down, and those that it may import.
LAYERS = {
    layer: set(re.findall(r"`(\w+)`", below))
    for layer, below in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", GUIDE, re.MULTILINE)
}
SHARED = {"_base": {"_persistence"}, "_checks": set()}
LIBRARIES = {
    "nn": {"torch"},
    "_online": {"numpy", "pandas", "scipy"},
    "_history": {"numpy", "pandas", "scipy"},
    "_table": {"narwhals", "numpy", "pandas", "scipy", "sklearn"},
}


def imports(path):
    """The full name of everything that a file imports, in functions too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name != "skdrift")
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "skdrift":
            yield getattr(skdrift, node.attr).__init__.__module__  # Loaded lazily.


def imports_of(layer):
    paths = [*ROOT.glob(f"skdrift/{layer}.py"), *ROOT.glob(f"skdrift/{layer}/**/*.py")]
    return [name.split(".") for path in paths for name in imports(path)]


def test_every_package_is_a_layer_that_rests_on_lower_ones():
    files = ROOT.glob("skdrift/**/*.py")
    found = {Path(path.relative_to(ROOT).parts[1]).stem for path in files}
    assert found == {*LAYERS, *SHARED, "__init__"}
    order = list(LAYERS)
    for i, layer in enumerate(order):
        assert LAYERS[layer] <= set(order[i + 1 :]), layer


@pytest.mark.parametrize("layer", [*LAYERS, *SHARED])
def test_a_layer_imports_only_what_the_table_allows(layer):
    used = {name[1] for name in imports_of(layer) if name[0] == "skdrift"}
    assert used - {layer, *SHARED} <= (LAYERS | SHARED)[layer]


@pytest.mark.parametrize("layer", LIBRARIES)
def test_a_low_layer_knows_few_libraries(layer):
    used = {name[0] for name in imports_of(layer)}
    assert used - sys.stdlib_module_names - {"skdrift"} <= LIBRARIES[layer]


def test_no_files_import_each_other_in_a_circle():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in ROOT.glob("skdrift/**/*.py")
    }
    graph = {
        module: {name.rpartition(".")[0] for name in imports(path)} & files.keys()
        for module, path in files.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(files)


def test_torch_and_the_extras_load_only_when_needed():
    code = """
import sys
from skdrift import baselines, datasets, inspection, model_selection, preprocessing
assert not {"matplotlib", "ot", "torch"} & set(sys.modules)
import skdrift.plotting
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
