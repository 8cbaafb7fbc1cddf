"""Soft limits at a site: proving the prolog, lowering limits, and giving requests back."""
