"""`#PBS` lines, of PBS Pro, OpenPBS and Torque."""

import re

from jobcast.ingest.parsing.durations import PBS
from jobcast.ingest.requests.pbs import RESOURCES, pbs_request
from jobcast.ingest.scripts.directives.options import MemoryPer, Options, ScriptRequest, first_given, grouped

# Torque ends a list of nodes with one of these, which is no comment.
_SHARING = re.compile(r"(?<=\w)#(?:excl|shared)\b")
_MEMORY: dict[str, MemoryPer] = {
    "mem": "job",
    "pmem": "cpu",
    "mppmem": "other",
    "vmem": "job",
    "pvmem": "cpu",
}


def read_pbs(options: Options) -> ScriptRequest:
    options.lines = [(number, _SHARING.sub("", line)) for number, line in options.lines]
    for number, words in options.words():
        for word, following, rest in grouped(words):
            option, attached = word[:2], word[2:].removeprefix("=")
            if option in ("-l", "-W"):
                for name, value in _resources(f"{attached} {rest}"):
                    options.set(name, value, number, name)
            else:
                options.set(option, attached or following, number, option)
    given = options.values
    columns = {
        "name": options.text("-N"),
        "account": options.text("-A") or options.text("-P"),
        "queue": options.text("-q"),
        "qos": options.text("qos"),
        "workdir": options.text("-d"),
        "dependency": options.text("depend"),
        "interactive": "-I" in given or None,
        "requested_seconds": options.time_limit("walltime", PBS),
    }
    in_chunks = re.search(r"\bv?mem=", given.get("select", ""))
    return options.request(
        pbs_request({name: given[name] for name in RESOURCES if name in given}),
        columns,
        ("select", "other") if in_chunks else first_given(given, _MEMORY),
    )


def _resources(text: str) -> list[tuple[str, str]]:
    """`nodes=2:ppn=4, walltime=1:00:00`. A comma that no `name=` follows belongs to the value before it."""
    tight = re.sub(r" ?([=:+,]) ?", r"\1", " ".join(text.split()))
    pairs = [part.partition("=") for part in re.split(r" |,(?=[\w.-]+=)", tight)]
    return [(name.strip(","), value.strip(",")) for name, equals, value in pairs if equals]
