# Whoever reaches Prefect or Dask can run code, so only this namespace's pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: this-namespace-only
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
