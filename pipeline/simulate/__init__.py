"""`jobcast simulate`: a log rescheduled, how near that comes to the log, and what a change would gain."""
