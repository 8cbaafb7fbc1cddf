"""The service's metrics, for Prometheus. None has a user's name as a label."""
