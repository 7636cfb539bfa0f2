# One image for the Prefect server and worker and for Dask, so that their versions always agree.
# From the repository's root: docker build -f deploy/Dockerfile -t mvdist .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md /source/
COPY mvdist /source/mvdist
COPY flows /source/flows
# pip compiles bytecode, without which each run's imports take several times as long.
RUN python -m venv /opt/mvdist && /opt/mvdist/bin/pip install --no-cache-dir "/source[s3]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home mvdist && install -d -o mvdist -g mvdist /data
COPY --from=build /opt/mvdist /opt/mvdist
COPY deploy/prefect.yaml /etc/mvdist/prefect.yaml
ENV PATH=/opt/mvdist/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/mvdist/ui
USER 10001:10001
WORKDIR /home/mvdist
CMD ["mvdist", "--help"]
