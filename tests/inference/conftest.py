import pytest


@pytest.fixture(scope="module")
def as_a_real_model():
    """Gives the small test models what a real one gets on a CPU: the int8 screen and the ladder of shapes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemma_keras.inference.engine._SMALL_MODEL", 0)
        yield
