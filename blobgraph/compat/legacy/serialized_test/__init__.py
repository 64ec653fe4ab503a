"""The base class that the operator tests of programs derive from."""
