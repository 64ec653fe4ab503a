"""The tracker's nets, and loading their weights."""
