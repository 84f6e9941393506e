"""The unit of translating: a text, with what its file says about it."""

from typing import NamedTuple


class Segment(NamedTuple):
    """A text to translate.

    Attributes:
        context: what tells it from equal texts, such as its `msgctxt` or its key.
        place: where it stands, such as `fr.po:12`, for messages.
    """

    text: str
    context: str = ""
    place: str = ""
