#!/bin/sh
# Makes an environment in FOLDER that has each dependency at its lower bound in pyproject.toml, to run the tests in.
# It fails if the other dependencies do not allow one of the bounds. After `make install`:
#
#     sh infra/lowest-versions.sh build/lowest && build/lowest/bin/pytest
set -eu
mkdir -p "${1:?Usage: lowest-versions.sh FOLDER}"
folder=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

.venv/bin/python - > "$folder/lowest.txt" <<'END'
import tomllib

from packaging.requirements import Requirement

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = project["optional-dependencies"]
for line in project["dependencies"] + extras["darshan"] + extras["dask"]:
    requirement = Requirement(line)
    [bound] = [each.version for each in requirement.specifier if each.operator == ">="]
    requirement.specifier &= f"=={bound}"
    print(requirement)
# The tests need no import-linter, and it would ask for a later rich.
print(*(line for line in extras["dev"] if Requirement(line).name != "import-linter"), sep="\n")
END

.venv/bin/python -m venv "$folder"
# pip installs torch, since uv does not read pip's settings, which may name the place of a CPU build.
"$folder/bin/pip" install --quiet --no-compile "$(grep '^torch' "$folder/lowest.txt")"
.venv/bin/uv pip install --quiet --system-certs --python "$folder/bin/python" \
    --requirements "$folder/lowest.txt" --editable .
