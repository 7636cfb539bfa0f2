#!/bin/bash
# The run that drives the workers and solves the eigenproblem. To repeat it every night, put
# "0 2 * * * /shared/mvdist/retrain.sbatch" in scrontab, under these options as #SCRON lines.
#SBATCH --job-name=mvdist-retrain
#SBATCH --dependency=singleton
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=06:00:00
# A held segment or a rejected candidate gives the exit status 3, which SLURM counts as a failure.
#SBATCH --mail-type=FAIL
set -euo pipefail

# Prefect's embedded server keeps its state in SQLite, which is not safe on a shared disk.
PREFECT_HOME=$(mktemp -d)
export PREFECT_HOME
trap 'rm -rf "$PREFECT_HOME"' EXIT
# When the job is cancelled or out of time, wait for the run to give its workers back.
trap 'exit 143' TERM
/shared/mvdist/venv/bin/mvdist run /shared/mvdist/job.yaml
