"""jobcast's own model: a mixture over the outcomes of similar finished jobs."""
