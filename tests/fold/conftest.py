from functools import partial

import pytest

from tests.fold.talk import Talk
from tests.support.formats import FORMATS


@pytest.fixture(params=[(format, cuts) for format in FORMATS for cuts in (1, 5)], ids=str)
def start(request):
    """Starts a conversation: in every format, to be read after one cut and after many."""
    return partial(Talk, *request.param)


@pytest.fixture
def talk(start):
    return start()
