# The Prefect worker and every Dask worker mount this. Its storage class must support hard links.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
