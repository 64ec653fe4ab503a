"""From a float model and a few sample inputs to an Int8 model.

`quantize` finds the `layers` in the model's `graph`, and folds what follows into their weights.
`calibration` observes the samples, and `equalization` evens out the channels. Each tensor that can
be held in 8 bits is one of the `sites`. `effects` measures what rounding it does to the outputs,
`selection` leaves the harmful ones in floats, and `writing` makes the net.
"""

from blobgraph.quantization.model import LayerReport, QuantizedModel
from blobgraph.quantization.quantizer import quantize

__all__ = ["LayerReport", "QuantizedModel", "quantize"]
