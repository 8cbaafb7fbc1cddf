"""The queue simulator, the IO timeline and its bursts."""
