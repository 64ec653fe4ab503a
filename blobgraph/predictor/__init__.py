"""Exporting trained models, and loading them again."""
