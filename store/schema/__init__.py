"""The tables. Times are seconds since the epoch."""
