"""The rules of the package's layout, checked on its source. Each is also tried on a small package that breaks it."""

import ast
import graphlib
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# The top-level parts of `gat`, from the top down. Each may import only those that come after it.
ORDER = [
    "__main__",
    "cli",
    "predictor",
    "recipes",
    "runs",
    "plots",
    "analysis",
    "explain",
    "interop",
    "selfcheck",
    "models",
    "engine",
    "losses",
    "metrics",
    "optimizers",
    "batching",
    "datasets",
    "tables",
    "encodings",
    "pairs",
    "linalg",
    "layers",
    "ops",
    "kernels",
    "formats",
    "data",
    "system",
    "errors",
]
NAMED_TUPLE_API = {"_replace", "_asdict", "_fields"}

Modules = dict[str, ast.Module]  # by the file's dotted path, as in "gat.ops.edges" or "gat.ops.__init__"


def read(root: Path, folder: str) -> Modules:
    paths = sorted((root / folder).rglob("*.py"))
    assert paths, f"There is no source in {root / folder}."
    return {".".join(path.relative_to(root).with_suffix("").parts): ast.parse(path.read_bytes()) for path in paths}


def imports_of(name: str, modules: Modules) -> set[str]:
    """Returns the others among `modules` that this one imports, anywhere in its text.

    `from package import module` counts as an import of that module alone, and not of the package's `__init__`.
    """

    def find(dotted: str) -> str | None:
        return next((each for each in (dotted, f"{dotted}.__init__") if each in modules), None)

    found = set()
    for node in ast.walk(modules[name]):
        if isinstance(node, ast.Import):
            found |= {find(alias.name) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = name.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            found |= {find(f"{source}.{alias.name}") or find(source) for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            found |= {find(each.value) for each in ast.walk(node) if is_text(each)}
    return found - {None, name}


def is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def attribute_uses(module: ast.Module) -> Iterator[tuple[int, str, str]]:
    """Yields the line, the owner and the name of each `owner.name`, `getattr(owner, "name")` and the like."""
    for node in ast.walk(module):
        match node:
            case ast.Attribute(value=owner, attr=name):
                yield node.lineno, ast.unparse(owner), name
            case ast.Call(func=ast.Name("getattr" | "setattr" | "hasattr" | "delattr"), args=[owner, text, *_]):
                if is_text(text):
                    yield node.lineno, ast.unparse(owner), text.value


def import_graph(root: Path) -> dict[str, set[str]]:
    """Returns what each module of `gat` imports.

    `gat/__init__.py` loads the public names only when they are used, so it counts as importing nothing. A module that
    takes such a name from it counts as importing the module that defines the name.
    """
    modules = read(root, "gat")
    graph = {name: imports_of(name, modules) for name in modules if name != "gat.__init__"}
    homes = {
        alias.name: node.module
        for node in ast.walk(modules["gat.__init__"])
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for name, imported in graph.items():
        for node in ast.walk(modules[name]):
            if isinstance(node, ast.ImportFrom) and node.module == "gat":
                imported |= {homes.get(alias.name) for alias in node.names} & graph.keys()
        imported.discard("gat.__init__")
    return graph


def upward_imports(root: Path) -> list[str]:
    graph = import_graph(root)
    part_of = {name: name.split(".")[1] for name in graph}
    if unlisted := set(part_of.values()) - set(ORDER):
        return [f"gat.{part} has no place in ORDER" for part in sorted(unlisted)]
    return [
        f"{name} imports {other}"
        for name, imported in graph.items()
        for other in sorted(imported)
        if ORDER.index(part_of[other]) < ORDER.index(part_of[name])
    ]


def circles(root: Path) -> list[str]:
    """Finds a circle, cuts one of its imports, and searches again, until none is left."""
    graph, found = import_graph(root), []
    while True:
        try:
            graphlib.TopologicalSorter({name: sorted(imported) for name, imported in graph.items()}).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            found.append(" imports ".join(circle))
            graph[circle[0]].remove(circle[1])
        else:
            return found


def imported_test_files(root: Path) -> list[str]:
    modules = read(root, "tests")
    return [
        f"{name} imports {other}"
        for name in modules
        for other in sorted(imports_of(name, modules))
        if other.rpartition(".")[2].startswith("test_")
    ]


def others_private_attributes(root: Path) -> list[str]:
    return [
        f"{name}:{line} uses {owner}.{attribute}"
        for name, module in read(root, "gat/engine").items()
        for line, owner, attribute in attribute_uses(module)
        if attribute.startswith("_")
        and not attribute.endswith("__")
        and attribute not in NAMED_TUPLE_API
        and owner not in ("self", "cls", "super()")
    ]


def uses_of_module_names(root: Path) -> list[str]:
    """The converters may use them, to recognise the classes of a library that they do not import."""
    return [
        f"{name}:{line} uses {owner}.__module__"
        for name, module in read(root, "gat").items()
        for line, owner, attribute in attribute_uses(module)
        if attribute == "__module__" and not name.startswith("gat.interop.")
    ]


class TestTheProject:
    def test_imports_point_one_way(self):
        assert not (faults := upward_imports(ROOT)), "\n".join(faults)

    def test_no_modules_import_each_other_in_a_circle(self):
        assert not (faults := circles(ROOT)), "\n".join(faults)

    def test_no_test_file_is_imported(self):
        assert not (faults := imported_test_files(ROOT)), "\n".join(faults)

    def test_the_engine_leaves_other_objects_private_attributes_alone(self):
        """What it needs of Keras's private side goes through `gat/system/keras_hooks.py`."""
        assert not (faults := others_private_attributes(ROOT)), "\n".join(faults)

    def test_no_behaviour_depends_on_the_name_of_a_module(self):
        assert not (faults := uses_of_module_names(ROOT)), "\n".join(faults)


class TestPlantedFaults:
    SOUND = (
        ("gat/__init__.py", "if TYPE_CHECKING:\n    from gat import layers\n    from gat.layers.dense import Dense"),
        ("gat/engine/fit.py", "from gat.layers import Dense"),
        ("gat/layers/__init__.py", "from gat.layers.dense import Dense"),
        ("gat/layers/dense.py", "import gat\nfrom gat.layers import base\nfrom gat.ops import sums"),
        ("gat/layers/base.py", ""),
        ("gat/ops/sums.py", ""),
        ("tests/helpers.py", ""),
        ("tests/test_one.py", "from tests import helpers"),
        ("tests/test_two.py", ""),
    )

    @pytest.fixture
    def plant(self, tmp_path):
        """Returns a function that writes a sound project with one file changed, and returns its root."""

        def write(changed, text):
            for name, source in [*self.SOUND, (changed, text)]:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(source)
            return tmp_path

        return write

    @pytest.mark.parametrize(
        "check", [upward_imports, circles, imported_test_files, others_private_attributes, uses_of_module_names]
    )
    def test_a_sound_project_passes(self, plant, check):
        allowed = "self._a = cls._b, super()._c(), row._replace(a=1), getattr(self, '_d'), kind.__name__, model.layers"
        assert check(plant("gat/engine/loop.py", allowed)) == []

    @pytest.mark.parametrize(
        "source",
        [
            "import gat.layers.dense",
            "from gat.layers import dense",
            "from gat.layers.dense import Dense",
            "from ..layers import dense",
            "from gat import Dense",
            "def f():\n    from gat.layers import dense",
            "if TYPE_CHECKING:\n    from gat.layers import dense",
            "importlib.import_module('gat.layers.dense')",
        ],
    )
    def test_an_upward_import(self, plant, source):
        assert upward_imports(plant("gat/ops/sums.py", source)) == ["gat.ops.sums imports gat.layers.dense"]

    def test_a_part_that_has_no_place(self, plant):
        assert upward_imports(plant("gat/utils.py", "")) == ["gat.utils has no place in ORDER"]

    @pytest.mark.parametrize(
        ("source", "members"),
        [
            ("def f():\n    from . import dense", {"base", "dense"}),
            ("from gat.layers import Dense", {"base", "dense", "__init__"}),
        ],
    )
    def test_a_circle(self, plant, source, members):
        (circle,) = circles(plant("gat/layers/base.py", source))
        assert set(circle.split(" imports ")) == {f"gat.layers.{name}" for name in members}

    @pytest.mark.parametrize("source", ["from tests.test_one import X", "from . import test_one"])
    def test_an_imported_test_file(self, plant, source):
        assert imported_test_files(plant("tests/test_two.py", source)) == ["tests.test_two imports tests.test_one"]

    @pytest.mark.parametrize("source", ["self.model._x", "self.model._x = 1", "getattr(self.model, '_x', None)"])
    def test_a_private_attribute(self, plant, source):
        assert others_private_attributes(plant("gat/engine/fit.py", source)) == ["gat.engine.fit:1 uses self.model._x"]

    @pytest.mark.parametrize("source", ["kind.__module__.startswith('keras.')", "getattr(kind, '__module__', '')"])
    def test_a_use_of_a_module_name(self, plant, source):
        assert uses_of_module_names(plant("gat/ops/sums.py", source)) == ["gat.ops.sums:1 uses kind.__module__"]
