"""Counts as messages give them."""


def counted(count: int, noun: str) -> str:
    """Such as `1 row` and `1,024 rows`, for a noun whose plural adds an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
