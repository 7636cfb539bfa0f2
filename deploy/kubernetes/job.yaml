sources:
  image: /data/incoming/image
  text: /data/incoming/text
ingest: {id: id}
corpus: /data/corpus.zarr
method: RidgeCCA
params: {n_components: 10}
cluster:
  scheduler: tls://dask-scheduler:8786
  tls:
    ca_file: /etc/mvdist/tls/ca.pem
    cert: /etc/mvdist/tls/dask.pem
    key: /etc/mvdist/tls/dask.key
registry: /data/models
scores: /data/scores.parquet
