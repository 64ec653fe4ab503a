"""A job whose second rank goes wrong in the way that argv[1] names."""

import os
import signal
import sys

import numpy as np

from blobgraph import core, workspace
from blobgraph.data_parallel_model import world

how = sys.argv[1]
for step in range(3):
    is_due = step == 1 and world().rank == 1
    if is_due and how == "exception":
        raise ValueError("This rank's own complaint.")
    if is_due and how == "exit":
        sys.exit("This rank's own complaint.")
    if is_due and how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    workspace.FeedBlob("x", np.ones(3000 if is_due else 5))
    workspace.RunOperatorOnce(core.CreateOperator("Allreduce", "x", "x"))
print("Nobody noticed.", flush=True)
