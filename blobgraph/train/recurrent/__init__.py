"""Recurrent layers: the loop over a step net, and the cells that build such nets."""
