"""A busy neighbour: it takes a core, and sweeps the caches, until its parent has gone."""

import os

import numpy as np

if __name__ == "__main__":
    parent, values = os.getppid(), np.ones(2**23)
    while os.getppid() == parent:
        np.sqrt(values, out=values)
