"""Bounds on input, far above real use, so that a damaged file fails quickly and not by filling the memory."""

from gemma_keras.errors import UserError

SEGMENT_CHARACTERS = 1_000_000
RECORD_CHARACTERS = 32_000_000
COLUMNS = 100_000
UNIT_ELEMENTS = 100_000
NESTING = 100
EXPANSION_RATIO = 200
EXPANSION_FREE_BYTES = 32 * 2**20
ARCHIVE_MEMBERS = 100_000


def segment_too_long(origin: str) -> UserError:
    return UserError(
        f"{origin}: a segment is longer than the limit of {SEGMENT_CHARACTERS:,} characters. "
        "Split it into sentences or paragraphs."
    )


def record_too_long(origin: str) -> UserError:
    return UserError(
        f"{origin}: a record is longer than the limit of {RECORD_CHARACTERS:,} characters. "
        "Save the data with one pair a line."
    )


def too_wide(origin: str) -> UserError:
    return UserError(f"{origin}: a row has more than the limit of {COLUMNS:,} columns. Save one pair a row.")


def too_deep(origin: str) -> UserError:
    return UserError(f"{origin}: nesting is deeper than the limit of {NESTING} levels. Export the file again.")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuses a large file that expands far more than text does, which is 3 to 30 times."""
    if unpacked > EXPANSION_FREE_BYTES and unpacked > EXPANSION_RATIO * packed:
        raise UserError(
            f"{name} expands to more than the limit of {EXPANSION_RATIO} times its size. "
            "If it is what you expect, unpack it yourself and pass the files."
        )


def check_members(name: str, count: int) -> None:
    if count > ARCHIVE_MEMBERS:
        raise UserError(f"{name} holds more than the limit of {ARCHIVE_MEMBERS:,} files. Unpack it first.")
