"""The upstreams, and what an agent is started with. Nothing here sends a request."""

import json
from pathlib import Path

import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.providers.routes import ROUTES
from paneldeck.workspace.proxy.address import Address, upstreams_from
from paneldeck.workspace.proxy.invocation import arguments_for, environment_for


@pytest.fixture
def address():
    address = Address(upstreams_from({"OPENAI_BASE_URL": "http://model.invalid/v1/"}))
    with address.listener:
        yield address


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_the_default_is_the_providers_own(name):
    assert upstreams_from({ROUTES[name].url_variable: ""})[name].url == ROUTES[name].url


@pytest.mark.parametrize(
    "url", ["host/v1", "ftp://host", "http://", "http://me:hidden@host:x", "http://[", "http://a b"]
)
def test_a_bad_base_url_is_named_and_not_quoted(url):
    with pytest.raises(Problem, match="OPENAI_BASE_URL is not an http") as raised:
        upstreams_from({"OPENAI_BASE_URL": url})
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    ("inherited", "exempt"),
    [
        ({}, "127.0.0.1"),
        ({"no_proxy": "corp"}, "corp,127.0.0.1"),
        ({"NO_PROXY": "127.0.0.1,corp"}, "127.0.0.1,corp"),
        ({"NO_PROXY": "*"}, "*"),
    ],
)
def test_loopback_is_exempt_from_the_users_proxy(address, inherited, exempt):
    environment = environment_for(address, inherited)
    assert environment["NO_PROXY"] == exempt
    assert environment["no_proxy"] == exempt


@pytest.mark.parametrize(
    "start",
    ["bin/pi", "npx pi", "/usr/bin/npx -y @scope/pi-coding-agent@1.11", "npx -p some-package pi", "pnpm dlx pi"],
)
def test_pi_gets_the_extension(start):
    *before, flag, extension, option, prompt = arguments_for([*start.split(), "-p", "Hi"])
    assert [*before, flag, option, prompt] == [*start.split(), "--extension", "-p", "Hi"]
    assert Path(extension).is_file()


@pytest.mark.parametrize(
    "command",
    [["pi", "install", "x"], ["claude", "pi"], ["npx", "claude", "-p", "pi"], ["npx", "pi", "list"], ["npx", "-p"]],
)
def test_other_commands_are_left_alone(command):
    assert arguments_for(command) == command


def test_only_known_base_urls_are_redirected(address):
    assert json.loads(environment_for(address, {})["PANELDECK_REDIRECTS"]) == {
        ROUTES["anthropic"].url: address.base_url("anthropic"),
        ROUTES["openai"].url: address.base_url("openai"),
        "http://model.invalid/v1": address.base_url("openai"),
    }
