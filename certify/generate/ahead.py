"""Compiling a leading method's largest kernel in a second process, while the first compiles the rest.

Numba compiles on one core, and these kernels take ten seconds each. Run as a module, this is that process.
"""

import gc
import os
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np

from certify.check.core.limits import Limits
from certify.generate.log_z.method import method_named
from certify.generate.scheduler.worker import USUALLY
from solvers.models import FactorGraph, Model

# `exact` settles a model this small.
_FEW_VARIABLES = 32


def _warm_up_lumping(graph: FactorGraph) -> None:
    from certify.generate.log_z.lumping.courses import Course
    from certify.generate.log_z.lumping.passes import sweep

    sweep(graph, Course(np.arange(1), np.ones(2, np.int64)), 1.0, Limits(threads=1))


def _warm_up_truncation(graph: FactorGraph) -> None:
    from certify.check.log_z.truncation.machine import run
    from certify.check.log_z.truncation.state import arranged, new_machine

    terms, _ = arranged(graph, np.arange(1), np.zeros((1, 8), np.int8))
    run(new_machine(1, 1, 1, 1), terms, np.zeros(0, np.int32), 0, 0)


# For each method: a call on one variable, and the kernel that it compiles with the types of a real run.
WARM_UPS = {
    "lumping": (_warm_up_lumping, "certify.generate.log_z.lumping.planner.advance"),
    "truncation": (_warm_up_truncation, "certify.check.log_z.truncation.machine.run"),
}


def warm_up(name: str) -> None:
    WARM_UPS[name][0](FactorGraph(np.array([2]), [([0], [0.0, 1.0])], log=True))


class Ahead:
    """The second process, if the model has such a leader. If it fails, the first compiles the kernel."""

    def __init__(self, model: Model, threads: int) -> None:
        # A frozen program's executable is the program, and no Python.
        has_python = bool(sys.executable) and not hasattr(sys, "frozen")
        self._may_start = has_python and threads > 1 and model.variable_count > _FEW_VARIABLES
        self._model, self._kernel = model, ""
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Only the first call counts."""
        names, self._may_start = list(WARM_UPS) * self._may_start, False
        if name := next(filter(self._leads, names), None):
            self._kernel = WARM_UPS[name][1]
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, name],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                )

    def _leads(self, name: str) -> bool:
        method = method_named(name)
        return method.promise(self._model) >= USUALLY and not method.obstacle(self._model)

    def wait_for(self, kernel: str) -> None:
        if self._process and kernel == self._kernel:
            self._process.wait()

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()


def _end_with_parent() -> None:
    """Even a parent that is killed closes the pipe."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    warm_up(sys.argv[1])
    os._exit(0)  # The parent may be waiting, and there is nothing to tidy.
