import pytest

from tests.adapters.task import WINDOW, Task
from tests.support.provider import Provider


@pytest.fixture
def task():
    task = Task()
    with Provider(task, window=WINDOW) as task.provider:
        yield task


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
