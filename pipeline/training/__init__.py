"""Training, the gate's decision, and promotions by hand."""
