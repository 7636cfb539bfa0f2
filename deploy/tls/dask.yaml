# Dask's settings for mutual TLS. Name this file in DASK_CONFIG for the scheduler, the workers and
# whatever runs the flows, and use tls:// addresses.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /etc/mvdist/tls/ca.pem
      scheduler: &identity
        cert: /etc/mvdist/tls/dask.pem
        key: /etc/mvdist/tls/dask.key
      worker: *identity
      client: *identity
