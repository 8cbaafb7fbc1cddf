"""When a job would start and end if it were submitted now, and what would start it sooner."""
