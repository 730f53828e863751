"""The worker pool for a Dask cluster."""
