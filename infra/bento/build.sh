#!/bin/sh
# Builds the service as a Bento around a wheel of jobcast. Usage: build.sh WHEEL. It needs bentoml and uv on PATH.
set -eu
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cp "$1" "$(dirname "$0")/service.py" "$folder"
sed "s|WHEEL|$(basename "$1")|" "$(dirname "$0")/bentofile.yaml" > "$folder/bentofile.yaml"
cd "$folder" && bentoml build
