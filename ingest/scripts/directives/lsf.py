"""`#BSUB` lines."""

import re

from jobcast.ingest.parsing.durations import LSF
from jobcast.ingest.requests.lsf import lsf_request
from jobcast.ingest.scripts.directives.options import MemoryPer, Options, ScriptRequest, grouped

# A value may be attached, as in `-M32000`, so the options that only begin like one that is read are listed too.
_OPTION = re.compile(r"-(?:(?:Jd|We|mig|network|notify|wa|wt|I\w*)$|nnodes|cwd|gpu|We(?=\d)|[HJMPRUWbmnqw])")


def read_lsf(options: Options, memory_unit: str | None) -> ScriptRequest:
    given = options.values
    for number, words in options.words():
        for word, following, rest in grouped(words):
            if found := _OPTION.match(word):
                option, attached = found[0], word[found.end() :].removeprefix("=")
                value = attached or following
                if option == "-R":
                    _add_requirement(options, f"{attached} {rest}".strip(), number)
                else:
                    options.set(option, value.partition("/")[0] if option == "-W" else value, number, option)
    if indexes := given.get("-J", "").partition("[")[2]:
        options.set("array", indexes.partition("]")[0], options.line_of("-J"), "-J")
    resources = lsf_request(given, memory_unit)
    reserved = re.search(r"\bmem\s*=", ":".join(re.findall(r"rusage\s*\[([^\]]*)", given.get("-R", ""))))
    asking = "-R" if reserved else "-M" if "-M" in given else None
    if asking and not (memory_unit or resources.memory_bytes or asking in resources.unreadable):
        options.note(
            options.line_of(asking),
            "the memory is unknown, because each site chooses LSF's unit. "
            "Write one, as in 8GB, or set ingest.lsf_memory_unit.",
        )
    columns = {
        "name": given.get("-J", "").partition("[")[0] or None,
        "account": options.text("-P"),
        "queue": options.text("-q"),
        "workdir": options.text("-cwd"),
        "dependency": options.text("-w"),
        "reservation": options.text("-U"),
        "interactive": any(name.startswith("-I") for name in given) or None,
        "requested_seconds": options.time_limit("-W", LSF),
    }
    # Whether the amount is for a task, a host or the job is the site's choice too.
    memory: tuple[str, MemoryPer] = ("rusage[mem]" if reserved else "-M", "other")
    return options.request(resources, columns, memory if asking else None)


def _add_requirement(options: Options, requirement: str, number: int) -> None:
    """The strings of all `-R` options count together. A note names the last line that reserves something."""
    if "-R" in options.values:
        number = number if "rusage" in requirement else options.line_of("-R")
        requirement = f"{options.values['-R']} {requirement}"
    options.set("-R", requirement, number, "-R")
