"""What is simulated: the graph, tasks, constraints, priors and data."""
