"""Users' text in CSV cells, in a form that no spreadsheet or terminal obeys, and back again without loss."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# Some spreadsheets skip white space first, and some take the full-width signs too.
_FORMULA_START = r"'*(?:[\t\r]|[\s\p{Z}]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
# Control characters are written as Unicode's pictures of them. Quotes would not do for a carriage return:
# many readers end the row there all the same, and jobcast's own takes it for a line feed.
_PICTURES = 0x2400
# No text holds a NUL, so its picture is free to mark what has no picture of its own.
_MARK = chr(_PICTURES)
_SHOWN = (
    {chr(code): chr(_PICTURES + code) for code in range(1, 32) if chr(code) not in "\t\n"}
    | {chr(_PICTURES + code): _MARK + chr(_PICTURES + code) for code in range(32)}
    | {chr(code): f"{_MARK}{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
)
_MEANT = {shown: character for character, shown in _SHOWN.items()}
_TO_SHOW, _TO_READ = (f"[{''.join(_SHOWN)}]", "|".join(_MEANT))


def inert(texts: pa.Array) -> pa.Array:
    """Text that would start a formula gets `'` before it. Only tabs and line feeds remain of control characters."""
    texts = pc.replace_substring_regex(texts, f"^({_FORMULA_START})", r"'\1")
    return _replaced(texts, _TO_SHOW, _TO_SHOW, _SHOWN)


def restored(texts: pa.Array) -> pa.Array:
    """The reverse of `inert`."""
    texts = _replaced(texts, r"[\x{2400}-\x{241f}]", _TO_READ, _MEANT)
    return pc.replace_substring_regex(texts, f"^'({_FORMULA_START})", r"\1")


def quoted(texts: pa.Array) -> pa.Array:
    """Quotes what holds any separator that a spreadsheet may be set to, not only the comma."""
    doubled = pc.replace_substring(texts, '"', '""')
    quote, nothing = pa.scalar('"', texts.type), pa.scalar("", texts.type)
    enclosed = pc.binary_join_element_wise(quote, doubled, quote, nothing)
    return pc.if_else(pc.match_substring_regex(texts, r'[",;|\t\n]'), enclosed, texts)


def _replaced(texts: pa.Array, sign: str, pattern: str, replacements: dict[str, str]) -> pa.Array:
    """Such text is rare, so only the cells that have the `sign` of it go through Python."""
    found = pc.match_substring_regex(texts, sign).fill_null(False)
    if not pc.any(found).as_py():
        return texts
    odd = texts.filter(found).to_pylist()
    new = [re.sub(pattern, lambda match: replacements[match[0]], text) for text in odd]
    return pc.replace_with_mask(texts, found, pa.array(new, texts.type))
