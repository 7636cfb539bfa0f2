# The job that compose.yaml runs. Paths are as the containers see them.
sources:
  image: /data/incoming/image
  text: /data/incoming/text
ingest: {id: id}
corpus: /data/corpus.zarr
method: RidgeCCA
params: {n_components: 10}
cluster: {scheduler: "tcp://dask-scheduler:8786"}
registry: /data/models
scores: /data/scores.parquet
