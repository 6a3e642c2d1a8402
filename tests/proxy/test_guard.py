"""Who gets in, and whose archive they reach."""

import http.client
import logging
import re

import pytest

from backfold import SettingsError
from backfold.proxy.guard import Guard, RefusedError
from backfold.proxy.routes import checked_upstream
from tests.proxy.rig import RECALL, book, newest, page, post, proxy
from tests.support.provider import Provider, Say


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "proxy.test"}, 200),
        ({"host": "rebound.test"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"origin": "https://page.test"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_foreign_hosts_and_web_pages_are_refused(headers, status):
    guard = Guard(names=frozenset({"proxy.test"}))
    with Provider() as provider, proxy(provider.url, guard=guard) as running:
        for path in ("/v1/chat/completions", "/backfold/health"):
            assert post(running, book(1), path, headers=headers).status_code == status
    assert len(provider.seen) == (status == 200)


def test_no_request_target_leads_away_from_the_upstream():
    with Provider() as provider, Provider() as other, proxy(f"{provider.url}/team") as running:
        for target in (f"{other.url}/x", other.url.removeprefix("http:"), "/../x", "/%2e%2e/x"):
            connection = http.client.HTTPConnection(running.url.removeprefix("http://"))
            connection.request("GET", target, headers={"host": "localhost"})
            connection.getresponse().read()
            connection.close()
    assert other.others == []
    assert all(re.match(r"/team/(?!\.|%)", seen.path) for seen in provider.others)


@pytest.mark.parametrize(
    "url", ["h:80", "ftp://h", "http://u:key@h", "http://h?key=k", "http://h:x"]
)
def test_a_bad_upstream_is_refused_without_being_shown(url):
    with pytest.raises(SettingsError, match="must be a base URL") as caught:
        checked_upstream(url)
    assert url not in str(caught.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "proxy.test"])
def test_listening_elsewhere_needs_a_way_to_tell_owners_apart(host):
    with pytest.raises(SettingsError, match="--owner-by-key"):
        Guard(host=host)


def test_a_rotated_key_strands_nothing_and_no_key_is_stored_or_logged(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "httpx2")
    with Provider() as provider, proxy(provider.url, store=tmp_path / "s.db") as running:
        for pages in (20, 21):
            key = f"sk-secret{pages}"
            post(
                running, book(pages), f"/v1/chat/completions?key={key}", headers={"x-api-key": key}
            )
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert provider.seen[1].items[:-2] == provider.seen[0].items
    assert b"sk-secret" not in stored and "sk-secret" not in caplog.text


@pytest.mark.parametrize(
    ("guard", "name"),
    [(Guard(owner_by_key=True), "authorization"), (Guard(owner_header="X-User"), "x-user")],
)
def test_one_owner_reaches_neither_the_archive_nor_the_cuts_of_another(guard, name, tmp_path):
    def recalling(address):
        rounds = iter([Say(calls=[(RECALL, {"address": address})]), Say("Done.")])
        return lambda _: next(rounds)

    with Provider() as provider, proxy(provider.url, guard=guard, store=tmp_path / "s") as running:
        assert post(running, book(20)).status_code == 401
        post(running, book(20), headers={name: "sk-ann"})
        post(running, book(21), headers={name: "sk-bob"})
        assert running.service.tally.cuts == 2
        owner = guard.owner({name: "sk-ann"}, {})
        (conversation,) = running.service.archive.conversations(owner)
        assert conversation.length == 41
        provider.script = recalling(conversation.address)
        post(running, book(20), headers={name: "sk-ann"})
        assert page(19) == provider.seen[-1].items[-1]["content"]
        provider.script = recalling(conversation.address)
        post(running, book(20, tag=" Bob's."), headers={name: "sk-bob"})
        assert "has nothing at" in newest(provider.seen[-1])
    assert ("sk-ann" in owner) == (name == "x-user")


def test_a_proxy_that_listens_elsewhere_takes_addresses_but_no_foreign_name():
    guard = Guard(host="0.0.0.0", owner_by_key=True)
    guard.admit({"host": "192.0.2.1:8787"})
    with pytest.raises(RefusedError, match="--allow-host"):
        guard.admit({"host": "rebound.test:8787"})
