"""Indexing, embedding bags and segments."""
