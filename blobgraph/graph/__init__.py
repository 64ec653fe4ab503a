"""Building nets, defining operators, and differentiating. Nothing here runs anything."""
