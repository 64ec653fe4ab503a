"""Boxes, proposals and regions of interest."""
