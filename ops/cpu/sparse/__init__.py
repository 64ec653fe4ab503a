"""The templates for operators that work by index, and the merging of repeated rows."""
