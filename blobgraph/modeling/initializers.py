"""How parameters get their first values."""

from blobgraph.train.parameters import (
    ExternalInitializer,
    Initializer,
    PseudoFP16Initializer,
    ReversePseudoFP16Initializer,
    update_initializer,
)

__all__ = [
    "ExternalInitializer",
    "Initializer",
    "PseudoFP16Initializer",
    "ReversePseudoFP16Initializer",
    "pFP16Initializer",
    "update_initializer",
]

pFP16Initializer = PseudoFP16Initializer  # its name until 2018
