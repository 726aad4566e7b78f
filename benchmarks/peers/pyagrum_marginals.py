"""From a BIF file to every posterior by pyAgrum's lazy propagation. The evidence is JSON, by names."""

import json
import sys
import time

import pyagrum

path, evidence, times = sys.argv[1], json.loads(sys.argv[2]), []
try:
    for _ in range(5):
        start = time.perf_counter()
        network = pyagrum.loadBN(path)
        inference = pyagrum.LazyPropagation(network)
        inference.setEvidence(evidence)
        inference.makeInference()
        posteriors = {name: inference.posterior(name) for name in network.names()}
        times.append(time.perf_counter() - start)
    answer = {"seconds": min(times), "marginals": {name: own.tolist() for name, own in posteriors.items()}}
except pyagrum.GumException:
    answer = {"error": "cannot read it"}
print(json.dumps(answer))
