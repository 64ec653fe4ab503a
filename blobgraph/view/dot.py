"""Writing Graphviz's DOT language."""

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "&": "&amp;"})


def dot_string(text: str) -> str:
    """A DOT string that shows as this text, and can be no markup, port or keyword."""
    return f'"{text.translate(_ESCAPES)}"'
