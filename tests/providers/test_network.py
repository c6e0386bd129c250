"""The way to a server: proxies, certificates and redirects, and who is named when it fails."""

import shutil
import ssl
import subprocess

import pytest
import trustme

from paneldeck.panels.sources.system import network
from tests.loopback import Fail, Server
from tests.rig import free_port, write

KEY = "plainkey0123456789"


@pytest.mark.parametrize("scheme", ["http", "socks5", "nonsense"])
def test_loopback_never_goes_to_a_proxy(start, server, monkeypatch, scheme):
    monkeypatch.delenv("NO_PROXY")
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"{scheme}://127.0.0.1:{free_port()}")
    server.pages["/page"] = 200, {"Content-Type": "text/plain"}, b"The page."
    assert "The page." in start().tool("open_url", url=f"{server.root}/page")
    assert not any(map(network.proxy_for, ["http://LOCALHOST:1", "http://[::1]", "http://127.1.2.3", "http://0.0.0.0"]))


def test_a_password_in_the_address_and_a_balancers_cookie_are_sent(start, server):
    server.will((503, {"Set-Cookie": "node=7; Path=/", "Retry-After": "0"}, {"error": "Busy."}), "Hello.")
    assert "Hello." in start(base_url=server.url.replace("//", "//ann:p%40ss@")).do("Hello.")
    first, second = (request.headers for request in server.requests)
    assert first["authorization"] == second["authorization"] == "Basic YW5uOnBAc3M="
    assert "cookie" not in first
    assert second["cookie"] == "node=7"


def test_a_password_in_the_address_follows_a_redirect_at_home_and_is_named_when_refused(start, server, setenv):
    setenv(PANELDECK_API_KEY=KEY)
    rig = start(base_url=server.url.replace("//", "//ann:word@"))
    told = rig.turn((307, {"Location": f"{server.url}/chat/completions"}, b""), Fail(401))
    assert len({seen.headers["authorization"] for seen in server.requests}) == 1
    assert len(server.requests) == 2
    assert "the password in the base URL" in told
    assert "PANELDECK_API_KEY" not in told


def test_a_key_that_was_never_sent_is_not_blamed(start, server, setenv):
    assert "PANELDECK_API_KEY, which is not set, or use /login" in start().turn(Fail(401))
    setenv(PANELDECK_API_KEY=KEY)
    rig = start(retries=0)
    with Server() as other:
        away, place = (307, {"Location": f"{other.url}/chat/completions"}, b""), network.server_of(other.url)
        other.will(Fail(401), Fail(500))
        assert f"redirects to {place}/v1/chat/completions, which wants a key" in rig.turn(away)
        assert f"{place} is busy" in rig.turn(away)
        other.pages["/login"] = 200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"
        assert f"to a web page, {place}/login." in rig.turn((302, {"Location": f"{other.root}/login?to=x"}, b""))


@pytest.mark.parametrize("status", [403, 502])
def test_what_may_be_a_proxys_own_refusal_names_it(start, server, setenv, status):
    setenv(http_proxy=server.root)
    told = start(base_url="http://g.test/v1", retries=0).turn((status, {}, b"<title>Blocked</title>"))
    assert f"g.test (through the proxy {network.server_of(server.root)})" in told
    assert "Blocked" in told


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:99999", "http://ann:se#cret@127.0.0.1:1", "ftp://127.0.0.1:1"])
def test_a_proxys_address_that_cannot_be_used_is_explained_and_not_repeated(start, setenv, proxy):
    setenv(http_proxy=proxy)
    told = start(base_url="http://g.test/v1").do("Hello.")
    assert "Check its port, and in a password" in told
    assert "cret" not in told


def test_a_redirect_to_no_port_and_a_reply_that_cannot_be_unpacked(start):
    rig = start(retries=0)
    assert "from 1 to 65535" in rig.turn((307, {"Location": "http://127.0.0.1:99999/"}, b""))
    assert "cannot be unpacked. Tried once." in rig.turn((200, {"Content-Encoding": "gzip"}, b"plain"))


def test_any_other_server_goes_through_the_proxy_which_an_error_names(start, server, setenv):
    setenv(http_proxy=server.root, all_proxy="socks://127.0.0.1:1", no_proxy="10.0.0.0/8, .inside.test")
    assert start(base_url="http://g.test/v1").do("Hello.") == "Done."
    assert server.requests[0].path == "http://g.test/v1/chat/completions"
    assert not network.proxy_for("http://10.1.2.3")
    assert not network.proxy_for("https://a.inside.test")
    for scheme in ("http", "socks"):
        setenv(http_proxy=f"{scheme}://ann:word@127.0.0.1:{(port := free_port())}")
        assert f"the proxy 127.0.0.1:{port}." in start(base_url="http://g.test/v1").do("Hello.")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_own_certificate(start, home, setenv, variable):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as secure:
        assert "SSL_CERT_FILE" in start(base_url=secure.url).do("Hello.")
        setenv(**{variable: str(home / "ca.pem")})
        assert f"that {variable} names" in start(base_url=secure.url).do("Hello.")
        authority.cert_pem.write_to_path(home / "ca.pem")
        assert start(base_url=secure.url).do("Hello.") == "Done."


def test_certificates_in_a_folder_count_beside_a_file_and_each_failure_has_its_own_advice(start, home, setenv):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    trustme.CA().cert_pem.write_to_path(home / "other.pem")
    setenv(SSL_CERT_FILE=str(home / "other.pem"), SSL_CERT_DIR=str(home / "certs"))
    with Server(tls=tls) as secure:
        assert "SSL_CERT_DIR names no folder" in start(base_url=secure.url).do("Hello.")
        write(home / "certs/ca.pem", authority.cert_pem.bytes().decode())
        if not shutil.which("openssl") or subprocess.run(["openssl", "rehash", home / "certs"], check=False).returncode:
            pytest.skip("no openssl can name the folder's files")
        assert start(base_url=secure.url).do("Hello.") == "Done."
        assert "the host's name" in start(base_url=secure.url.replace("127.0.0.1", "localhost")).do("Hello.")
