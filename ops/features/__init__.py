"""Turning raw values into features, and describing their distribution."""
