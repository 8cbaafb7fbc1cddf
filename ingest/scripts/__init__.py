"""Job scripts: reading them, their directives, and redacting their secrets."""
