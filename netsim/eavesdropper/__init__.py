"""Taps, and the LMMSE attacks that are fitted to what they hear."""
