import functools

import pytest

from tests.approvals.sandboxed import fault


@pytest.fixture
def confined(start):
    """Open sessions under `--approve auto`."""
    if fault():
        pytest.skip(f"there is no sandbox: {fault()}")
    return functools.partial(start, approve="auto")
