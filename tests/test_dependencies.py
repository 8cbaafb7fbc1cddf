"""`infra/lowest-versions.sh` tries the lower bounds. This checks that every library has one."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.docs import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def imported_libraries():
    for folder in PYPROJECT["tool"]["setuptools"]["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from (each.name.partition(".")[0] for each in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def test_every_imported_library_is_a_dependency_with_a_lower_bound():
    project = PYPROJECT["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    requirements = [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]
    bounded = {
        canonicalize_name(each.name)
        for each in requirements
        if any(bound.operator == ">=" for bound in each.specifier)
    }
    libraries = set(imported_libraries()) - sys.stdlib_module_names - {"jobcast"}
    assert "pandas" in libraries
    providers = packages_distributions()
    unbounded = [
        name for name in libraries if not bounded & set(map(canonicalize_name, providers.get(name, [name])))
    ]
    assert unbounded == []


def test_every_package_is_listed_for_the_wheel():
    """An editable install finds a package that the list lacks, so no other quick test would fail."""
    setuptools = PYPROJECT["tool"]["setuptools"]
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])
