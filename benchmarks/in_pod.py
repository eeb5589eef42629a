"""The `trimtab` program, with its ServiceAccount mounted at $ACCOUNT, since the usual place takes a pod."""

import os
from pathlib import Path

from trimtab.cli.main import main
from trimtab.kube import credentials

if __name__ == "__main__":
    credentials.SERVICE_ACCOUNT = Path(os.environ["ACCOUNT"])
    if profile := os.environ.get("PROFILE"):
        import atexit
        import cProfile
        import time

        profiler = cProfile.Profile(time.thread_time)  # which holds on a busy machine, and leaves out waiting
        atexit.register(profiler.dump_stats, profile)
        profiler.enable()
    main()
