"""Structural rules of `docs/architecture.md` that import-linter cannot express."""

import ast
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import doo
from support import paths

ROOT = Path(doo.__file__).parent


def walk_sources(*packages):
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    assert sources
    return [node for path in sources for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def list_imported_names(package):
    return {node.name for node in walk_sources(package) if isinstance(node, ast.alias)}


def test_no_class_name_is_used_twice():
    nodes = walk_sources("cli", "dsl", "interpreter")
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_planner_does_not_import_the_true_model():
    assert "build_true_model" in list_imported_names("interpreter/validation")
    assert "build_true_model" not in list_imported_names("interpreter/planning")


def test_help_imports_no_engine():
    program = "import sys, doo.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "lark", "llvmlite", "gymnasium", "rich"} & set(loaded)


def test_every_package_is_installed():
    project = tomllib.loads((paths.ROOT / "pyproject.toml").read_text())
    modules = [
        path for top in ("cli", "dsl", "interpreter") for path in paths.ROOT.glob(f"{top}/**/*.py")
    ]
    packages = {".".join(["doo", *path.parent.relative_to(paths.ROOT).parts]) for path in modules}
    assert packages - set(project["tool"]["setuptools"]["packages"]) == set()
