# Deploy with the job file's absolute path, as the worker sees it:
#
#   MVDIST_JOB=/srv/mvdist/job.yaml prefect --no-prompt deploy --all --prefect-file prefect.yaml
#
# The flows come from the installed package, so nothing is built, pushed or pulled.
name: mvdist
build: []
push: []
pull: []

definitions:
  shared: &shared
    parameters:
      job_file: "{{ $MVDIST_JOB }}"
    # The worker's `--limit 1` makes runs take turns. A limit kept by the server can lose its slot
    # for good if the server restarts during a run.
    concurrency_limit: null
    work_pool:
      name: mvdist
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - <<: *shared
    name: nightly
    entrypoint: mvdist_flows.flows.retrain
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}

  # New landmarks move a kernel model's space, so this schedule starts switched off.
  - <<: *shared
    name: monthly
    entrypoint: mvdist_flows.flows.train
    schedules:
      - {cron: "0 4 1 * *", timezone: UTC, active: false}

  - <<: *shared
    name: on-demand
    entrypoint: mvdist_flows.flows.ingest

  - <<: *shared
    name: on-demand
    entrypoint: mvdist_flows.flows.transform
