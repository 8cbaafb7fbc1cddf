"""From a queue and predictions to sampled futures, start times, bandwidth and bursts; and their scores."""
