import json
import stat
import threading

import pytest
from composio.core.models import base

from opendot.errors import Cancelled, OpendotError
from tests.connectors.composio_service import APPS, KEY, VERSION, composio_service
from tests.connectors.servers import browser, eventually


@pytest.fixture(autouse=True)
def service(monkeypatch):
    """Every test here also shows that no telemetry was queued, from whichever thread."""
    events = []
    monkeypatch.setattr(base, "push_event", lambda event: events.append(event))
    with composio_service(monkeypatch) as service:
        yield service
    assert events == []


@pytest.fixture
def apps(start):
    apps = start().apps
    apps.set_key(KEY)
    return apps


def never(url):
    raise AssertionError("no sign-in was expected")


def test_only_a_key_that_works_is_saved_and_only_for_its_owner(start, opendot_home):
    apps, saved = start().apps, opendot_home / "composio.json"
    with pytest.raises(OpendotError, match="no Composio API key"):
        apps.search()
    for key, cause in [
        ("ak_wrong", "did not accept"),
        ("two words", "not an API key"),
        ("", "not an API key"),
    ]:
        with pytest.raises(OpendotError, match=cause):
            apps.set_key(key)
    assert not apps.has_key() and not saved.exists()

    apps.set_key(f" {KEY}\r\n")

    assert apps.has_key() and json.loads(saved.read_text()) == {"api_key": KEY}
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_search_covers_every_page_and_puts_names_before_descriptions(apps, service):
    assert [app.slug for app in apps.search()] == list(APPS)
    service.requests.clear()

    assert [app.slug for app in apps.search(" GitHub ")] == ["github", "sentry"]
    assert [app.name for app in apps.search("send mail")] == ["Gmail"]
    assert service.requests == []


def test_a_connected_apps_tools_join_at_once_and_again_in_the_next_run(apps, service, start, call, registry):
    status = apps.connect("github", browser)

    assert (status.state, status.target) == ("ready", "GitHub") and apps.status() == [status]
    assert list(status.tools) == [
        f"composio__github__{name}" for name in ("create_issue", "list_issues", "star_repo")
    ]
    assert registry.tools["composio__github__create_issue"].effect == "external"
    assert (apps.search()[0].slug, apps.search()[0].connected) == ("github", True)
    apps.close()
    assert registry.tools == {}

    start()

    assert call("composio__github__create_issue", title="Héllo").text == '{"made": "Héllo"}'
    ((slug, sent),), (account,) = service.executed, service.accounts.values()
    assert (slug, sent["version"], sent["user_id"]) == ("GITHUB_CREATE_ISSUE", VERSION, account["user_id"])
    failed = call("composio__github__create_issue")
    assert (failed.error, failed.text) == (True, "A title is required")


def test_an_app_that_needs_no_sign_in_is_active_at_once(apps, service, call):
    assert apps.connect("hackernews", never).state == "ready"

    assert not call("composio__hackernews__get_story", title="Top").error
    assert service.accounts == {}


def test_an_app_with_its_own_api_key_is_connected_through_the_same_page(apps, service):
    assert apps.connect("sentry", browser).state == "ready"
    assert [config["is_composio_managed"] for config in service.auth_configs.values()] == [False]
    with pytest.raises(OpendotError, match="OAuth app of your own"):
        apps.connect("ledgerly", never)


def test_a_sign_in_that_does_not_finish_leaves_nothing_behind(apps, service, registry):
    cancel = threading.Event()
    service.sign_in_outcome = "FAILED"

    with pytest.raises(Cancelled):
        apps.connect("github", lambda url: cancel.set(), cancel=cancel)
    with pytest.raises(OpendotError, match="not finished in time"):
        apps.connect("github", lambda url: None, timeout=0)
    with pytest.raises(OpendotError, match="ended as failed"):
        apps.connect("github", browser)

    assert (service.accounts, apps.status(), registry.tools) == ({}, [], {})
    assert len(service.auth_configs) == 1


def test_disconnecting_deletes_the_account_or_changes_nothing(apps, service, start, registry):
    apps.connect("hackernews", never)
    apps.connect("gmail", browser)
    service.outage = "connected_accounts"
    with pytest.raises(OpendotError, match="HTTP 503: Down for maintenance"):
        apps.disconnect("gmail")
    assert "composio__gmail__send_email" in registry.tools
    service.outage = None

    apps.disconnect("gmail")

    assert service.accounts == {} and list(registry.tools) == ["composio__hackernews__get_story"]
    assert [status.name for status in start().apps.status()] == ["hackernews"]


def test_a_lapsed_sign_in_is_reported_and_connecting_again_replaces_it(apps, service, start, registry, call):
    apps.connect("gmail", browser)
    apps.close()
    (account,) = service.accounts.values()
    account["status"] = "EXPIRED"

    later = start().apps

    assert later.status()[0].state == "needs sign-in"
    (notice,) = eventually(registry.take_notices)
    assert "Gmail" in notice and "/composio" in notice
    later.connect("gmail", browser)
    assert not call("composio__gmail__send_email", title="Hi").error
    assert len(service.accounts) == 1 and account["id"] not in service.accounts


def test_a_call_that_fails_is_not_sent_twice(apps, service, call):
    apps.connect("hackernews", never)
    service.outage = "execute"

    assert call("composio__hackernews__get_story", title="Top").error
    assert sum("execute" in path for _, path in service.requests) == 1
