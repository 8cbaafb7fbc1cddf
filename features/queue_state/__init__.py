"""The state of the queue at any moment of a history, as one job meets it."""
