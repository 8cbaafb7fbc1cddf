"""`#OAR` lines."""

from jobcast.ingest.parsing.durations import OAR
from jobcast.ingest.requests.oar import oar_request, oar_walltime
from jobcast.ingest.scripts.directives.options import Options, ScriptRequest, abbreviated, grouped

_LONG = {
    "anterior": "-a",
    "directory": "-d",
    "interactive": "-I",
    "name": "-n",
    "project": "--project",
    "property": "-p",
    "queue": "-q",
    "reservation": "-r",
    "resource": "-l",
    "resubmit": "--resubmit",
    "type": "-t",
}


def read_oar(options: Options) -> ScriptRequest:
    types = set()
    for number, words in options.words():
        for word, following, rest in grouped(words):
            option, attached = _option(word)
            if option == "-l":
                _add_resources(options, f"{attached} {rest}".strip(), number)
            elif option == "-t":
                types.add(attached or following)
            else:
                options.set(option, attached or following, number, option)
    columns = {
        "name": options.text("-n"),
        "account": options.text("--project"),
        "queue": options.text("-q") or ("besteffort" if "besteffort" in types else None),
        "workdir": options.text("-d"),
        "dependency": options.text("-a"),
        "reservation": options.text("-r"),
        "interactive": "-I" in options.values or None,
        "besteffort": "besteffort" in types or None,
        "requested_seconds": options.time_limit("walltime", OAR),
    }
    return options.request(oar_request(options.values.get("-l", "")), columns)


def _option(word: str) -> tuple[str, str]:
    """The option's short name, and any value that is attached to it."""
    if not word.startswith("--"):
        return word[:2], word[2:].removeprefix("=")
    spelling, _, value = word.partition("=")
    names = abbreviated(spelling[2:], _LONG)
    return _LONG[names[0]] if len(names) == 1 else spelling, value


def _add_resources(options: Options, resources: str, number: int) -> None:
    """Each further `-l` is another shape that the job can take. The first is the one that is read."""
    walltime = oar_walltime(resources)
    if walltime is not None and "walltime" not in options.values:
        options.set("walltime", walltime, number, "walltime")
    if "-l" not in options.values and resources.count("=") > (walltime is not None):
        options.set("-l", resources, number, "-l")
