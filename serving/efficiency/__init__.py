"""What finished jobs asked for and used, and what to ask for next time."""
