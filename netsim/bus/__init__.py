"""Time: clocks, links, messages and their order."""
