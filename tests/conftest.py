import os
from pathlib import Path

pytest_plugins = ["rnnbench.conformance.pytest_plugin"]

# Worker processes import the test helpers too.
_paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))
