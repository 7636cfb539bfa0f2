# Each run asks SLURM for workers, and gives them back when it ends. It needs the `slurm` extra, and
# paths that the compute nodes share.
corpus: /shared/mvdist/corpus.zarr
method: KernelCCA
params: {n_components: 20, n_landmarks: 2000}
registry: /shared/mvdist/models
cluster:
  class: dask_jobqueue.SLURMCluster
  workers: 16
  # How long the workers may wait in the queue.
  worker_timeout: 2h
  options:
    queue: batch
    cores: 8
    processes: 4
    memory: 32GB
    # As long as the run in retrain.sbatch. A job that ends sooner is replaced, but what its workers
    # had summed in that pass is computed again.
    walltime: "06:00:00"
    # Other users share the network, so each run makes certificates of its own.
    security: true
    shared_temp_directory: /shared/mvdist
    scheduler_options: {dashboard: false, dashboard_address: "127.0.0.1:0"}
    worker_extra_args: [--no-dashboard, --dashboard-address, "127.0.0.1:0"]
