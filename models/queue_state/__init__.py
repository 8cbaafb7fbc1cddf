"""`queue_state`: a job's wait, learned from the state of the queue that it meets."""
