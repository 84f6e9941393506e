from tests.shared_steps import _shared_steps  # noqa: F401
