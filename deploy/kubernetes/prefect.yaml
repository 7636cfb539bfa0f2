apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-server
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-server}
  template:
    metadata:
      labels: {app: prefect-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect-server
          image: mvdist
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - name: PREFECT_SERVER_DATABASE_CONNECTION_URL
              valueFrom: {secretKeyRef: {name: prefect, key: database}}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect, key: auth}}
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prefect-server
spec:
  selector: {app: prefect-server}
  ports: [{port: 4200}]
---
# It runs the flows, and so solves the eigenproblem: docs/guide/clusters.md gives the memory for that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-worker}
  template:
    metadata:
      labels: {app: prefect-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect-worker
          image: mvdist
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [prefect, worker, start, --pool, mvdist, --type, process, --limit, "1"]
          env:
            - {name: PREFECT_API_URL, value: "http://prefect-server:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect, key: auth}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: job, mountPath: /etc/mvdist/job, readOnly: true}
            - {name: tls, mountPath: /etc/mvdist/tls, readOnly: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: job, configMap: {name: job}}
        - {name: tls, secret: {secretName: dask-tls, defaultMode: 288}}
---
# Registers the deployments. It is tried again until the worker has created the work pool.
apiVersion: batch/v1
kind: Job
metadata:
  name: deploy
spec:
  backoffLimit: 10
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app: deploy}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: deploy
          image: mvdist
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [prefect, --no-prompt, deploy, --all, --prefect-file, /etc/mvdist/prefect.yaml]
          env:
            - {name: MVDIST_JOB, value: /etc/mvdist/job/job.yaml}
            - {name: PREFECT_API_URL, value: "http://prefect-server:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect, key: auth}}
