"""Time the sweeps of pyGMs' Ising BP, without its set-up and results.

Usage: pygms_bp.py MODEL.npz SWEEPS MARGINALS.npy
"""

import json
import sys
import time

import numpy as np
from pygms import ising
from scipy.sparse import csr_matrix

arrays = np.load(sys.argv[1])
count = len(arrays["h"])
upper = csr_matrix((arrays["J"], (arrays["i"], arrays["j"])), shape=(count, count))
model = ising.Ising()
model.h, model.L, model.dims = arrays["h"], upper + upper.T, np.full(count, 2)


def timed_call(sweeps):
    start = time.perf_counter()
    beliefs = ising.LBP(model, sweeps)[1]
    return time.perf_counter() - start, beliefs


sweeps = int(sys.argv[2])
(seconds, beliefs), (one_sweep, _) = timed_call(sweeps), timed_call(1)
np.save(sys.argv[3], np.column_stack([1 - beliefs, beliefs]))
print(json.dumps({"seconds": (seconds - one_sweep) * sweeps / (sweeps - 1)}))
