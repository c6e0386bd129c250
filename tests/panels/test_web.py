"""A web page that cannot be loaded."""

from unittest import mock

import httpx2


def test_an_error_without_a_message_still_names_a_cause(rig, server):
    with mock.patch.object(httpx2, "stream", side_effect=httpx2.ReadError("")):
        assert rig.tool("open_url", url=server.url).endswith(": no answer.")
