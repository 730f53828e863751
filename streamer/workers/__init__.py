"""Worker pools, of local processes or of a Dask cluster, and the jobs that they run."""
