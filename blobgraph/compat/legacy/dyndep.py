"""Caffe2's loader of compiled operators. Here all operators are built in, so it loads no code."""

__all__ = ["GetImportedOpsLibraries", "InitOpsLibrary"]

_requested: set[str] = set()


def InitOpsLibrary(name: object, trigger_lazy: bool = True) -> None:
    """Note the library's name. An operator that is missing is reported where it is used."""
    _requested.add(str(name))


def GetImportedOpsLibraries() -> set[str]:
    """The names that `InitOpsLibrary` was given."""
    return set(_requested)
