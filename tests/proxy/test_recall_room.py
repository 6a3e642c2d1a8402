"""Hidden recall at every fullness of the window."""

import pytest

from backfold import Fold
from backfold.core.archive import Query
from tests.proxy.rig import RECALL, WINDOW, book, page, post, proxy
from tests.proxy.test_faults import PATHS
from tests.support.formats import FORMATS, convert
from tests.support.provider import Provider, Say


def asking_for(provider, running, pages):
    """A script that reads back the first pages, all in one round, and then replies."""
    service = running.service
    found = [service.archive.search("local", Query.parse(f"latch{n}x"), 1)[0] for n in range(pages)]
    rounds = iter([Say("Wait.", [(RECALL, {"address": hit.address}) for hit in found], "Hm.")])
    provider.script = lambda _: next(rounds, Say("Done."))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("window", [WINDOW, 50_000], ids=["foreseen", "refused by the provider"])
def test_a_cut_makes_room_for_what_is_recalled(format, window):
    def request(pages):
        return {**convert(book(pages), format), "model": "claude-fable-5-1", "stream": True}

    settings = {"budget": WINDOW - 500, "policy": Fold(early_cuts=False)}
    with Provider() as provider, proxy(provider.url, window, **settings) as running:
        for pages in range(20, 60):
            if post(running, request(pages), PATHS[format]) and provider.seen[-1].tokens >= 4_400:
                break
        provider.window, cuts = WINDOW, running.service.tally.cuts
        asking_for(provider, running, 4)
        reply = post(running, request(pages), PATHS[format]).text
    assert "ne." in reply and RECALL not in reply and 'error":{' not in reply
    assert all(page(number) in provider.seen[-1].text for number in range(4))
    assert provider.refusals == ([] if window == WINDOW else ["overflow"])
    assert running.service.tally.cuts == cuts + 1


def test_more_than_the_window_can_hold_is_declined_in_words():
    with Provider() as provider, proxy(provider.url, 3_500) as running:
        post(running, book(20))
        provider.window = 3_500
        asking_for(provider, running, 10)
        assert post(running, book(20)).json()["choices"][0]["message"]["content"] == "Done."
    last = provider.seen[-1].text
    assert page(0)[:500] in last and "no room" in last and provider.refusals == []
