"""What every reader shares: rows, cells, JSON records, times, numbers, durations, sizes and states."""
