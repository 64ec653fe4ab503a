"""Building nets and defining operators. Nothing here runs anything."""
