"""Whether the commands, flags, settings, routes, files and other names that the docs use exist."""

import re
import tomllib
import typing
from functools import cache

import typer
from pydantic import BaseModel

from jobcast.cli.main import app
from jobcast.settings import Settings
from support.docs import ROOT

# Other programs' names, which the docs mention and jobcast's own code has no use for.
FOREIGN = {
    *("--gantt", "--job", "--ntasks-per-node", "--parsable", "--time-min"),
    *("job_cleanup_interval", "jobid_name", "user_map_cmd", "user_map_match"),
    *("beegfs_storage_disk_read_bytes_total", "beegfs_storage_disk_write_bytes_total"),
    *("node_nfsd_disk_bytes_read_total", "node_nfsd_disk_bytes_written_total"),
    *("extra_constraints", "min_walltime", "soft_walltime", "time_min_as_soft_limit"),
}

_SOURCE_FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
    "package-dir"
].values()
_FOLDERS = [*_SOURCE_FOLDERS, "infra", "benchmarks", "tests", "docs", ".ci"]


def _flags(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help"}


def _commands(command, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield " ".join((*path, name)), _flags(child)
        yield from _commands(child, (*path, name))


def _setting_paths(kind, path=()):
    """A name that the user chooses, such as a site's, is '*'."""
    if typing.get_origin(kind) is dict:
        yield (*path, "*")
        yield from _setting_paths(typing.get_args(kind)[1], (*path, "*"))
    elif typing.get_origin(kind):
        for inner in typing.get_args(kind):
            yield from _setting_paths(inner, path)
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield (*path, name)
            yield from _setting_paths(field.annotation, (*path, name))


_JOBCAST = typer.main.get_command(app)
COMMANDS = dict(_commands(_JOBCAST))
_ALL_FLAGS = _flags(_JOBCAST).union(*COMMANDS.values())
SETTING_PATHS = set(_setting_paths(Settings))
_TABLES = {name for path in SETTING_PATHS for name in path[:-1]} - {"*"}


@cache
def _source():
    """The product's text. The tests' is left out, or a wrong name in a test would count as one that exists."""
    folders = [*_SOURCE_FOLDERS, "infra", "benchmarks"]
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    return "\n".join(path.read_text() for path in paths if "__pycache__" not in path.parts)


@cache
def _words():
    return set(re.findall(r"\w+", _source())) | set(re.findall(r"--[\w-]+", _source())) | FOREIGN


def is_setting(name):
    """The docs give a setting's whole path, or only its end."""
    given = name.split(".")
    return any(
        len(path) >= len(given)
        and all(real in (part, "*") for part, real in zip(given, path[-len(given) :], strict=True))
        and given[0] == path[-len(given)]
        for path in SETTING_PATHS
    )


def checked_settings(text):
    """(name, whether it exists) for the first column of each table whose heading says "setting"."""
    for rows in re.findall(r"(?im)^\|[^|\n]*\bsetting\b[^|\n]*\|.*\n((?:\|.*\n)+)", text):
        for cell in re.findall(r"(?m)^\|([^|]*)", rows):
            yield from ((name, is_setting(name)) for name in re.findall(r"`([\w.]+)`", cell))


def checked_names(code):
    """(name, whether it exists) for each name in a piece of code. Words in capitals are placeholders."""
    for part in re.split(r"\s(?:\||&&|;)\s", code):
        yield from _checked_command(part)
    yield from _checked_paths(code)
    yield from _checked_word(code)
    if found := re.fullmatch(r"(--[a-z][\w-]+)( \S+)?", code):
        yield found[1], found[1] in _ALL_FLAGS | _words()
    for name in re.findall(r"\bJOBCAST_[A-Z_]+", code):
        yield name, name in _words()
    if found := re.match(r"(?:GET|POST) (/v1/\w+)", code):
        yield found[1], f'"{found[1]}"' in _source()
    if found := re.fullmatch(r"make ([a-z-]+)", code):
        yield code, f"\n{found[1]}:" in (ROOT / "Makefile").read_text()


def _checked_word(code):
    """A setting such as `service.port` or `[up]`, or a lone name such as `read_bytes`, with or without a value."""
    found = re.fullmatch(r"(\[*)([a-z][a-z0-9_]*)((?:\.[\w-]+)*)\]*( = .*)?", code)
    if not found or code.endswith((".py", ".md", ".conf", ".json", ".csv", ".html", ".log")):
        return
    bracket, first, rest, _ = found.groups()
    if first in _TABLES and (bracket or rest):
        yield first + rest, is_setting(first + rest)
    elif "_" in first and not rest:
        # The source joins a metric's name from a prefix and the rest.
        yield first, bool({first, re.sub("^jobcast_(forecast_)?", "", first)} & _words())


def _checked_command(code):
    """A line that runs jobcast, or a command's name and flags without the word jobcast."""
    found = re.search(r"(?:^|bin/)jobcast ([a-z].*)", code)
    words = (found[1] if found else code).split()
    flags = re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(words))
    if not words or not (found or (words[0] in COMMANDS and flags)):
        return
    name = words[0]
    is_group = any(other.startswith(f"{name} ") for other in COMMANDS)
    if is_group and len(words) > 1 and re.fullmatch(r"[a-z][a-z-]*", words[1]):
        name += f" {words[1]}"
    yield f"jobcast {name}", name in COMMANDS
    for flag in flags if name in COMMANDS else ():
        yield f"jobcast {name} {flag}", flag in COMMANDS[name]


def _checked_paths(code):
    folders = "|".join(map(re.escape, _FOLDERS))
    for name, test in re.findall(rf"(?:^|\s)((?:{folders})/[\w./@-]*)(?:::(\w+))?(?=\s|$)", code):
        path = ROOT / name
        if name == name.lower() or path.exists():
            yield name, path.exists()
        if test and path.is_file():
            yield f"{name}::{test}", f"def {test}(" in path.read_text()
