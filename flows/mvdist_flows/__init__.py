"""Prefect flows for mvdist. Import this package before Prefect, which reads its settings once."""

import os

# Prefect's client and every server that it starts report usage unless told otherwise.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")
# Without an API URL a flow starts an embedded server, which needs more than Prefect's 20 seconds
# on a busy machine.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
# That server is on loopback, where a proxy cannot reach it.
_direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
if _direct != "*" and "127.0.0.1" not in _direct.split(","):
    os.environ["no_proxy"] = f"{_direct},127.0.0.1".lstrip(",")
