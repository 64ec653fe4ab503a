"""Drawings and pictures, for terminal and notebook."""
