"""Undoes what a spreadsheet or a data frame does to sacct's numbers, and to ids that look like numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.parsing.decimals import DecimalMark, plain_numbers
from jobcast.ingest.parsing.values import matches
from jobcast.ingest.source import Source
from jobcast.jobs import Mask

# sacct prints no fraction in these, so a mark before three digits separates thousands.
_WHOLE_NUMBERS = (
    *("elapsedraw", "timelimitraw", "reqcpus", "ncpus", "alloccpus", "reqnodes", "nnodes", "allocnodes"),
    *("ntasks", "priority", "uid", "maxrss", "averss", "consumedenergyraw"),
    *("maxdiskread", "avediskread", "maxdiskwrite", "avediskwrite"),
)
_JOB_ONLY = ("user", "uid", "timelimit", "timelimitraw")
_MARKED = r"^\d+([^\w:-]\d+)+$"


def _has_marks(values: pa.Array) -> bool:
    others = values.filter(pc.and_not(pc.greater(pc.binary_length(values), 0), pc.ascii_is_decimal(values)))
    return bool(matches(pc.utf8_trim_whitespace(pc.unique(others)), _MARKED).any())


class Resaved:
    """Mends the batches of one file."""

    def __init__(self, source: Source) -> None:
        self._source, self._decimal, self._has_jobs = source, source.settings.decimal, False

    def mended(self, cells: Cells) -> Cells:
        marked = [name for name in _WHOLE_NUMBERS if name in cells and _has_marks(cells.raw(name))]
        if marked and self._decimal is None:
            self._decimal = self._decimal_mark(cells, marked)
        for name in marked:
            plain = plain_numbers(cells.raw(name), self._decimal)
            cells.columns[name] = pc.replace_substring_regex(plain, r"^(\d+)\.0+$", r"\1")
        self._mend_ids(cells)
        return cells

    def _decimal_mark(self, cells: Cells, names: list[str]) -> DecimalMark | None:
        values = pa.concat_arrays([cells.distinct(name)[0] for name in names])
        unsure = r"^[1-9]\d{0,2}[.,]000$"
        sure = values.filter(pa.array(~matches(values, unsure)))
        marks: dict[DecimalMark, tuple[str, str]] = {"point": (r"\.", ","), "comma": (",", r"\.")}
        for mark, (decimal, separator) in marks.items():
            if (
                matches(sure, rf"{decimal}0+$|^[1-9]\d{{0,2}}({separator}\d{{3}})+$").any()
                and not matches(sure, rf"^[1-9]\d{{0,2}}({decimal}\d{{3}})+$").any()
            ):
                return mark
        for name in names:
            for row in np.flatnonzero(matches(cells.raw(name), unsure))[:1]:
                raise self._source.error(
                    f"cannot tell whether {cells.headings.get(name, name)} {cells.raw(name)[row].as_py()} has "
                    "decimals or thousands. Give --decimal point or --decimal comma.",
                    int(cells.lines[row]),
                )
        return None

    def _mend_ids(self, cells: Cells) -> None:
        column = "jobid" if "jobid" in cells else "jobidraw"
        ids, signs = cells.raw(column), [name for name in _JOB_ONLY if name in cells]
        is_job: Mask = np.zeros(len(cells), dtype=bool)
        for name in signs:
            is_job |= np.asarray(pc.greater(pc.binary_length(cells.raw(name)), 0).fill_null(False))
        if not self._has_jobs:
            numeric = matches(ids, r"^\d+([^\w+:-]\d+)+([eE]\+?\d+)?$")
            all_numeric = numeric.any() and numeric.sum() == len(ids) - ids.null_count
            if all_numeric and (is_job.any() if signs else matches(ids, r"\.0$")[numeric].all()):
                row = int(np.flatnonzero(numeric)[0])
                raise self._source.error(
                    f"the job ids were turned into numbers, such as {ids[row].as_py()}, so jobs cannot be told "
                    "from their steps. Ingest sacct's own output, or keep JobID as text when you convert it "
                    "(in pandas, dtype=str).",
                    int(cells.lines[row]),
                )
            self._has_jobs = bool(numeric.sum() < len(ids) - ids.null_count)
        dotted = np.asarray(pc.match_substring(ids, ".").fill_null(True))
        if signs and (~dotted & ~is_job).any():
            # As a number, the step 123.0 is 123. Unlike its job, it has no user and no time limit.
            first_step = ~dotted & ~is_job & np.asarray(pc.is_in(ids, ids.filter(pa.array(is_job))))
            with_suffix = pc.binary_join_element_wise(ids, *strings(["0", "."]))
            cells.columns[column] = pc.if_else(first_step, with_suffix, ids)
        if (
            "jobidraw" in cells
            and (~dotted & np.asarray(pc.ends_with(cells.raw("jobidraw"), ".0").fill_null(False))).any()
        ):
            whole = pc.replace_substring_regex(cells.raw("jobidraw"), r"\.0$", "")
            cells.columns["jobidraw"] = pc.if_else(dotted, cells.raw("jobidraw"), whole)
