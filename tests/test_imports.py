"""Imports follow the layer order of docs/architecture.md, and Blender's process needs no wheel."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {
    "engine": "__main__ cli worker batch options exports styles regions tracking splines matte models motion "
    "solvers media storage core",
    "vidseg_addon": "cli_command ui operators node jobs results clip preferences setting_properties redraw "
    "registration",
}


def get_module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def list_modules(package):
    return {get_module_name(path): path for path in (ROOT / package).rglob("*.py")}


def find_imports(path):
    """Yield the absolute name of each module that the file `path` imports, lazily or not."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) - node.level + 1] if node.level else ()
            parts = [*parent, *filter(None, (node.module or "").split("."))]
            for alias in node.names:
                target = ROOT.joinpath(*parts, alias.name)
                is_module = target.is_dir() or target.with_suffix(".py").is_file()
                yield ".".join([*parts, alias.name] if is_module else parts)


@pytest.mark.parametrize("package", LAYERS)
def test_no_module_imports_a_higher_layer(package):
    layers = LAYERS[package].split()
    for name, path in list_modules(package).items():
        if name != package:
            higher = {f"{package}.{layer}" for layer in layers[: layers.index(name.split(".")[1])]}
            assert not higher & {".".join(target.split(".")[:2]) for target in find_imports(path)}, name


def test_engine_imports_neither_bpy_nor_itself_by_absolute_name():
    for name, path in list_modules("engine").items():
        assert not {"bpy", "vidseg"} & {target.split(".")[0] for target in find_imports(path)}, name


@pytest.mark.parametrize("package", ["engine/core", "engine/storage", "engine/media", "vidseg_addon"])
def test_package_has_no_import_cycle(package):
    graph = {name: set(find_imports(path)) for name, path in list_modules(package).items()}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


def test_blender_process_imports_no_third_party_package_except_numpy():
    imported = {target for path in list_modules("vidseg_addon").values() for target in find_imports(path)}
    allowed = {*sys.stdlib_module_names, "engine", "vidseg_addon", "numpy"}
    blender_modules = {"blf", "bpy", "bpy_extras", "gpu", "gpu_extras", "imbuf", "mathutils"}
    assert {target.split(".")[0] for target in imported} <= allowed | blender_modules
    engine_modules = ", ".join(sorted(target for target in imported if target.startswith("engine")))
    code = (
        f"import sys; before = set(sys.modules); import {engine_modules}; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {name.split(".")[0] for name in loaded} <= allowed
