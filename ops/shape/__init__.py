"""Reshaping, joining, slicing and copying."""
