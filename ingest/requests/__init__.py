"""What each scheduler's resource list asks for. The readers of logs and of job scripts share these meanings."""
