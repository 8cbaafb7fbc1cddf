"""The examples in the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def code_of(page, *languages):
    """Each piece of `inline code`, and each line of the shell examples and of the blocks in `languages`."""
    prose = re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())
    found = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
    for language in "sh", "console", *languages:
        lines = "".join(blocks(page, language)).replace("\\\n", " ").splitlines()
        found += [line.removeprefix("$ ").partition(" #")[0].strip() for line in lines]
    return found
