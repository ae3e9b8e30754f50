"""One batch of runs, on SimPy or in the compiled loop."""
