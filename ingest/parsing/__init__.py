"""What every reader shares: rows, cells, JSON records, times, numbers and states."""
