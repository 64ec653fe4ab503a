"""Generating CUDA C for loop nests."""
