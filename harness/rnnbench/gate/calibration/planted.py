"""The kernel of the scratch repository: `native`, with a real spin added to one shape's calls."""

import json
from pathlib import Path
from time import perf_counter
from typing import Any

from rnnops import RNN, Kernel, Precision
from rnnops.cpu import NATIVE


class Planted:
    name = "planted"
    unsupported = NATIVE.unsupported

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        kernel = NATIVE.prepare(rnn, precision, threads)
        shares = json.loads(Path(__file__).with_name("slowdowns.json").read_text())
        share = shares.get(str(rnn.hidden_size), 0.0)

        def slowed(*arguments: Any) -> Any:
            start = perf_counter()
            outputs = kernel(*arguments)
            until = start + (perf_counter() - start) * (1 + share)
            while perf_counter() < until:
                pass
            return outputs

        return slowed
