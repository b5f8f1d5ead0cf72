"""The build keeps the C++ layers apart. These are the rules that it cannot see."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_no_source_file_lies_between_layers():
    folders = {file.parent for file in (ROOT / "src").rglob("*.?pp")}
    assert folders
    assert not [folder for folder in folders if folder.parent in folders]


def test_the_python_package_has_no_import_cycle():
    files = {file.stem: file for file in (ROOT / "python/deltaic").glob("*.py") if file.stem != "__init__"}

    def imports(file):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "deltaic":
                yield from node.module.split(".")[1:] or [alias.name for alias in node.names]

    order = graphlib.TopologicalSorter({name: set(imports(file)) for name, file in files.items()}).static_order()
    assert set(order) >= set(files)
