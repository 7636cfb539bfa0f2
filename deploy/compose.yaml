# Prefect with PostgreSQL, a worker and a Dask cluster on one machine. See docs/guide/deployment.md.
# Only Prefect's port is published, on loopback and behind a password: whoever reaches Prefect or
# Dask can run code.
name: mvdist

x-mvdist: &mvdist
  image: mvdist
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect-server:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in deploy/.env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect-server:
    <<: *mvdist
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    networks: [database, prefect]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  # It creates the work pool.
  prefect-worker:
    <<: *mvdist
    command: prefect worker start --pool mvdist --type process --limit 1
    environment: *prefect-client
    volumes: ["./data:/data", "./job.yaml:/etc/mvdist/job.yaml:ro"]
    networks: [prefect, dask]
    depends_on:
      prefect-server: {condition: service_healthy}
    healthcheck:
      test: [CMD, prefect, work-pool, inspect, mvdist]
      interval: 30s
      retries: 10

  # Registers the deployments, and exits.
  deploy:
    <<: *mvdist
    restart: "no"
    command: prefect --no-prompt deploy --all --prefect-file /etc/mvdist/prefect.yaml
    environment:
      <<: *prefect-client
      MVDIST_JOB: /etc/mvdist/job.yaml
    networks: [prefect]
    depends_on:
      prefect-worker: {condition: service_healthy}

  dask-scheduler:
    <<: *mvdist
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    networks: [dask]

  # A worker that loses its scheduler exits with 0, so it is restarted whatever its status.
  dask-worker:
    <<: *mvdist
    # Without --memory-limit, Dask takes only the share of `mem_limit` that its threads are of the
    # host's cores.
    command: >-
      dask worker tcp://dask-scheduler:8786 --nthreads 2 --memory-limit 4GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
    scale: 2
    mem_limit: 4g
    volumes: ["./data:/data"]
    networks: [dask]
    depends_on: [dask-scheduler]

networks:
  database: {internal: true}
  # To read S3 from the Dask workers, remove `internal`.
  dask: {internal: true}
  prefect: {}

volumes:
  postgres: {}
