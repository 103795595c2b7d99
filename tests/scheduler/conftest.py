import pytest

from tests.support.driven import Driven


@pytest.fixture
def driven():
    return Driven()
