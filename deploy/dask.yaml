# For the scheduler and the workers: DASK_CONFIG=/path/to/dask.yaml
distributed:
  worker:
    profile:
      # Jobs run in processes of their own, so the profiler would wake 100 times a second and see nothing.
      enabled: false
  admin:
    tick:
      interval: 1s
