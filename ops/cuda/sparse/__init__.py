"""The templates for operators that work by index."""
