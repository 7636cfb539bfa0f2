"""Copy a site, and stop a run in each copy at a later change to the disk than in the one before.

python interrupted_runs.py SITE kill|full STRIDE
"""

import os
import resource
import shutil
import signal
import sys
from itertools import count

import dask

from mvdist import RidgeCCA, retrain

CHANGES = ("os.link", "os.rename", "os.remove", "os.rmdir")
FINISHED, FAILED, SURVIVED = 0, 10, 11


def run_with_a_fault(folder, step, fault):
    changes = count()
    # The limit below would cut Python's cached bytecode short as well.
    sys.dont_write_bytecode = True

    def strike(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = (writes or event in CHANGES) and str(arguments[0]).startswith(folder)
        if is_change and next(changes) == step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            # From here on every file is cut short by the system, as on a full disk.
            resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))

    sys.addaudithook(strike)
    try:
        with dask.config.set(num_workers=1):
            retrain(RidgeCCA(3), f"{folder}/corpus", f"{folder}/models")
    except OSError:
        return FAILED
    return FINISHED if next(changes) <= step else SURVIVED


if __name__ == "__main__":
    site, fault, stride = sys.argv[1:]
    # Each run happens at the same path, which is part of the name of its cache.
    for step in count(0, int(stride)):
        folder = f"{site}-{step:03d}"
        shutil.copytree(site, f"{site}-saved")
        if not (child := os.fork()):
            os._exit(run_with_a_fault(site, step, fault))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (FINISHED, FAILED, SURVIVED, -signal.SIGKILL), status
        os.rename(site, folder)
        os.rename(f"{site}-saved", site)
        if status == FINISHED:
            break
