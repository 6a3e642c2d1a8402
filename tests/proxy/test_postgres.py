"""Several proxies on one PostgreSQL."""

import pytest

from tests.proxy.agents import AGENTS
from tests.proxy.rig import WINDOW, Reader, proxy
from tests.proxy.test_sdks import prefix_breaks
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.provider import Provider


@pytest.mark.parametrize("format", ["chat", "anthropic"])
def test_two_proxies_taking_turns_keep_one_prefix_and_each_others_addresses(format, postgres_url):  # noqa: F811
    model = Reader(30, recall=True)

    def late_recall(seen):
        """Not at once, so that it falls to the proxy that did not make the cut."""
        if model.stage == "search" and not any(
            p.service.tally.cuts for p in proxies if p is not at
        ):
            model.stage = "done"
            said, model.stage = model(seen), "search"
            return said
        return model(seen)

    with (
        Provider(late_recall, window=WINDOW) as provider,
        proxy(provider.url, store=postgres_url) as first,
        proxy(provider.url, store=postgres_url) as second,
    ):
        proxies, agent = (first, second), AGENTS[format](first.url, stream=True)
        for turn in range(31):
            at = proxies[turn % 2]
            agent.connect(at.url)
            agent.step()
    tallies = [each.service.tally for each in proxies]
    assert (agent.turns[-1].text, model.recalled, provider.refusals) == ("The end.", True, [])
    assert 2 <= prefix_breaks(provider.seen) == sum(tally.cuts for tally in tallies) <= 5
    assert [tally.faults for tally in tallies] == [0, 0]
