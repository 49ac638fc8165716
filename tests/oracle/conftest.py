import pytest


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow
