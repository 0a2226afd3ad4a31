"""No module of the package imports itself by way of others, also not from inside a function."""

import ast
import graphlib

import pytest
from support import ROOT


def import_graph(package):
    """For each module in a package's folder, the package's modules that it imports."""
    paths = {}
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        paths[name.removesuffix(".__init__")] = path
    graph = {}
    for name, path in paths.items():
        tree = ast.parse(path.read_text(encoding="utf-8"))
        graph[name] = set(imported_modules(tree, paths)) - {name}
    return graph


def imported_modules(node, modules):
    """Yield those of the `modules` that the code imports as it runs, at any depth."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name in modules)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "relative imports aren't followed"
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            if submodule in modules:
                yield submodule
            elif node.module in modules:
                yield node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_modules(child, modules)


def find_cycle(package):
    """The modules of one cycle, or an empty list."""
    try:
        graphlib.TopologicalSorter(import_graph(package)).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_the_package_has_no_import_cycle():
    assert find_cycle(ROOT / "mlpcls") == []


@pytest.mark.parametrize("line", ["import shop.a", "from shop import a", "from shop.a import f"])
def test_a_cycle_through_an_import_inside_a_function_is_found(tmp_path, line):
    package = tmp_path / "shop"
    package.mkdir()
    (package / "a.py").write_text("from shop.b import g")
    (package / "b.py").write_text(f"def g():\n    {line}")
    assert set(find_cycle(package)) == {"shop.a", "shop.b"}
