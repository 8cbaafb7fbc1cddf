"""When a job will start and why it waits, from the latest poll. No answer names a user, an account or a job."""
