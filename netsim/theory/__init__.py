"""Exact curves, stability and exact attacks."""
