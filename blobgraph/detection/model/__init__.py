"""The detector's nets, their weights and their solver."""
