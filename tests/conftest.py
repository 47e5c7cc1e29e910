import os
from pathlib import Path

pytest_plugins = ["rnnbench.conformance.pytest_plugin"]

# Worker processes import the test helpers too.
_paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))

# OpenBLAS's idle threads would spin as each process starts, for a quarter of a worker's CPU time.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
