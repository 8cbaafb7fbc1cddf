#!/bin/sh
# Names whatever `make install` needs and this machine lacks. Usage: prerequisites.sh PYTHON
python=${1:-python3}
lacks() { echo "jobcast needs $1" >&2; exit 1; }

command -v "$python" >/dev/null || lacks "Python 3.11 or later, and '$python' was not found. Try: make PYTHON=python3.11"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    lacks "Python 3.11 or later, and '$python' is $("$python" --version). Try: make PYTHON=python3.11"
"$python" -c 'import ensurepip, venv' 2>/dev/null || lacks "Python's venv module (Debian: python3-venv)."
command -v "${CXX:-c++}" >/dev/null || lacks "a C++ compiler to build libsvm (Debian: g++)."
"$python" -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    lacks "Python's headers to build libsvm (Debian: python3-dev)."
