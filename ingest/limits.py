"""How large an input may be. The limits on a file's size and expansion are settings."""

LINE_CHARACTERS = 16 * 2**20
SCRIPT_CHARACTERS = 8 * 2**20
JSON_RECORD_CHARACTERS = 64 * 2**20
JSON_DEPTH = 64
ARRAY_TASKS = 1_000_000

# Small files can compress absurdly well, and do no harm.
EXPANSION_FREE_BYTES = 64 * 2**20
