"""Recurrent networks, and the units of their cells."""
