"""How large an input may be. The limits on a file's size and expansion are settings."""

LINE_CHARACTERS = 16 * 2**20
SCRIPT_CHARACTERS = 8 * 2**20
JSON_RECORD_CHARACTERS = 64 * 2**20
JSON_DEPTH = 64
# Of one answer from Prometheus.
ANSWER_BYTES = 64 * 2**20
# Of one jobstats record when it is unpacked: its size, and how many times longer than its base64 it may be.
JOBSTATS_BYTES = 16 * 2**20
JOBSTATS_EXPANSION = 300
ARRAY_TASKS = 1_000_000
# Each task gets its own copy of its array's text. Only what is over the usual length counts against the limit.
USUAL_JOB_CHARACTERS = 1_024
ARRAY_CHARACTERS = 64 * 2**20

# Small files can compress absurdly well, and do no harm.
EXPANSION_FREE_BYTES = 64 * 2**20
