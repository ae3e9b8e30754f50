"""Agents that learn together over a noisy, asynchronous network, and what they leak."""
