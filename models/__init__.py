"""One contract, a module per family, the replay, and the registry with its gate."""
