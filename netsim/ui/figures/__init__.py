"""Figures of a result, drawn from the result alone. `catalogue` lists them."""
