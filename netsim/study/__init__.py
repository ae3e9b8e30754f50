"""Many batches: threads, Dask, sweeps and results on disk."""
