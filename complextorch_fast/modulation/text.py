"""Showing names that come from a user's file."""


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer a terminal or break a table."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shortened(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length - 3]}..."
