"""Running a step net of your own over a sequence."""

from blobgraph.train.recurrent.loop import recurrent_net

__all__ = ["recurrent_net"]
