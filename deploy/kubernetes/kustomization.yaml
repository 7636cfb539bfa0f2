# See docs/guide/deployment.md for the two secrets that these need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mvdist
resources: [storage.yaml, prefect.yaml, dask.yaml, network.yaml]
images:
  - {name: mvdist, newName: registry.example.com/mvdist, newTag: 0.3.0}
configMapGenerator:
  - name: job
    files: [job.yaml]
  - name: dask-tls
    literals:
      - DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
      - DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/etc/mvdist/tls/ca.pem
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/etc/mvdist/tls/dask.pem
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/etc/mvdist/tls/dask.key
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/etc/mvdist/tls/dask.pem
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/etc/mvdist/tls/dask.key
