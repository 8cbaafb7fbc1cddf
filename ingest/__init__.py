"""One reader per format: bytes in, job table out."""
