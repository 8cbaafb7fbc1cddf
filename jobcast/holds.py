"""What a scheduler says of a job that is not yet eligible, so whose wait has not begun."""

import re

NOT_ELIGIBLE = re.compile(r"held|\bhold|depend|begintime|arraytasklimit", re.IGNORECASE)
