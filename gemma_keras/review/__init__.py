"""The review list: every segment that the model wrote, the most doubtful first."""

from gemma_keras.review.forms import Row, key_of
from gemma_keras.review.review_list import ReviewList

__all__ = ["ReviewList", "Row", "key_of"]
