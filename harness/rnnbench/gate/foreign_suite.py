"""A script that runs the conformance suite of whichever rnnbench is on the path.

That is an older one, so this uses only names that every release has.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from rnnbench.conformance import Case, run_suite
from rnnbench.worker import Contestant

if __name__ == "__main__":
    file = Path(sys.argv[1])
    impl, root, tokens, options = json.loads(file.read_text())
    cases = tokens and [Case.parse(token) for token in tokens]
    contestant = Contestant(impl, source_root=Path(root))
    results = run_suite([contestant], cases=cases, diagnose=False, **options)
    file.write_text(json.dumps([asdict(each) for each in results]))
