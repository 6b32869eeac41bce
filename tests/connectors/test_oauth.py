import stat
import threading

import pytest

from opendot.connectors import OAuth, Server
from opendot.errors import Cancelled, OpendotError
from tests.connectors.servers import Authority, browser, http_server, write_mcp_json


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def url(authority, opendot_home, request):
    with http_server(getattr(request, "param", "http"), gate=authority) as url:
        write_mcp_json(opendot_home, shop={"url": url})
        yield url


@pytest.mark.parametrize("url", ["http", "sse"], indirect=True)
def test_tokens_are_private_outlast_the_run_and_go_with_the_server(url, start, call, registry, opendot_home):
    connectors = start()
    assert connectors.status()[0].state == "needs sign-in"
    (notice,) = registry.take_notices()
    assert "opendot mcp test shop --oauth" in notice

    assert connectors.sign_in("shop", browser).state == "ready"

    kept = list((opendot_home / "mcp_oauth").rglob("*"))
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in kept} == {
        (True, 0o700),
        (False, 0o600),
    }
    connectors.close()
    later = start()
    assert call("mcp__shop__echo", text="in").text == "in"
    later.remove("shop")
    assert list((opendot_home / "mcp_oauth").iterdir()) == []


def test_an_expired_token_renews_itself(url, authority, start, call):
    start().sign_in("shop", browser)
    authority.access_tokens.clear()

    assert call("mcp__shop__echo", text="in").text == "in"
    assert authority.grants == ["authorization_code", "refresh_token"]


def test_a_revoked_sign_in_is_reported_and_can_be_made_again(url, authority, start, call):
    connectors = start()
    connectors.sign_in("shop", browser)
    authority.access_tokens.clear()
    authority.refresh_tokens.clear()

    result = call("mcp__shop__echo", text="in")

    assert result.error and "sign in" in result.text
    assert connectors.status()[0].state == "needs sign-in"
    connectors.sign_in("shop", browser)
    assert call("mcp__shop__echo", text="in").text == "in"


def test_tokens_never_go_to_another_url_of_the_same_name(url, authority, start):
    start().sign_in("shop", browser)
    other = Authority()
    other.access_tokens = authority.access_tokens

    with http_server(gate=other) as elsewhere:
        assert start(Server(name="shop", url=elsewhere)).status()[0].state == "needs sign-in"


def test_a_sign_in_can_be_declined_or_cancelled(url, authority, start):
    connectors, cancel = start(), threading.Event()
    authority.declines = True

    with pytest.raises(OpendotError, match=r"Signing in to shop failed.*denied"):
        connectors.sign_in("shop", browser)
    with pytest.raises(Cancelled):
        connectors.sign_in("shop", lambda url: cancel.set(), cancel=cancel)


def test_a_wrong_key_in_a_header_is_not_taken_for_a_missing_sign_in(url, start):
    (status,) = start(Server(name="shop", url=url, headers={"Authorization": "Bearer wrong"})).status()

    assert status.state == "failed" and "HTTP 401" in status.problem


def test_client_credentials_need_no_browser_and_go_only_to_a_named_issuer(url, authority, start):
    def status(**fields):
        oauth = OAuth(grant="client_credentials", client_id="ci", client_secret="hush", **fields)
        return start(Server(name="shop", url=url, oauth=oauth)).status()[0]

    assert 'no "issuer"' in status().problem and authority.grants == []
    assert status(issuer=url.removesuffix("/mcp")).state == "ready"
    assert authority.grants == ["client_credentials"]
