apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dask-scheduler
          image: mvdist
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [dask, scheduler, --protocol, tls, --port, "8786"]
          args: [--no-dashboard, --dashboard-address, "127.0.0.1:0"]
          envFrom: [{configMapRef: {name: dask-tls}}]
          volumeMounts:
            - {name: tls, mountPath: /etc/mvdist/tls, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
      volumes:
        - {name: tls, secret: {secretName: dask-tls, defaultMode: 288}}
---
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app: dask-scheduler}
  ports: [{port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: dask-worker}
  template:
    metadata:
      labels: {app: dask-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dask-worker
          image: mvdist
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [dask, worker, "tls://dask-scheduler:8786", --nthreads, "2"]
          # Without --memory-limit, Dask takes only the share of the container's limit that its
          # threads are of the node's cores.
          args: [--memory-limit, $(MEMORY_LIMIT), --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          env:
            - name: MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
          envFrom: [{configMapRef: {name: dask-tls}}]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/mvdist/tls, readOnly: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tls, secret: {secretName: dask-tls, defaultMode: 288}}
