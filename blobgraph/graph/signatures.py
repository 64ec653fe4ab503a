"""A base class that is empty at run time. Its stub shows editors each operator as a method."""


class Signatures:
    pass
