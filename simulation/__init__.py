"""The scheduler simulator and its plain twin. It knows nothing of models."""
