import json
from random import Random

import pytest

from backfold.core.messages import Call, Media, Message, Result, Text
from backfold.core.needs import Need, lines, names, needs, readable

LINE = 'raise ValueError("the shard is closed")'


def said(text, role="user"):
    return Message(role, (Text(text),))


def called(**arguments):
    return Message("assistant", (Call("c", "edit", json.dumps(arguments)),))


def returned(text):
    return Message("tool", (Result("c", text),))


def test_a_line_is_found_behind_a_line_number_and_through_json_escapes():
    history = [said("Fix it."), returned(f"  12\t    {LINE}\n"), called(patch=f"-    {LINE}\n+x")]
    assert needs(history) == {2: [Need("name", "ValueError", 1), Need("line", LINE, 1)]}


def test_what_the_agent_makes_up_is_no_need_until_it_is_used_again():
    history = [called(path="new_file.py"), returned("ok"), called(path="new_file.py")]
    assert needs(history) == {0: [], 2: [Need("name", "new_file", 0)]}


def test_plain_words_short_lines_and_images_are_no_needs():
    image = Message("user", (Media("image", "abc123def", 1),))
    history = [said("remember something"), image, called(a="remember something", b="abc123def")]
    assert needs(history) == {2: []}


def test_the_system_text_is_a_source():
    found = needs([said("Go."), called(command="run_all")], [said("Use run_all.", "system")])
    assert found == {1: [Need("name", "run_all", None)]}


def test_one_reply_in_several_items_needs_nothing_from_itself():
    history = [said("Go."), said("I will call it x_2024.", "assistant"), called(path="x_2024")]
    assert needs(history) == {1: []}
    assert needs(history, split_replies=False) == {2: [Need("name", "x_2024", 1)]}


@pytest.mark.parametrize("seed", range(20))
def test_the_index_finds_what_a_plain_search_finds(seed):
    random = Random(seed)
    source = "".join(random.choices("aab_= ", k=400))

    def text():
        starts = random.choices(range(len(source)), k=3)
        return "\n".join(source[at : at + random.randint(20, 70)] for at in starts)

    history = [random.choice((said, returned, lambda t: called(x=t)))(text()) for _ in range(40)]
    found = needs(history, split_replies=False)
    assert any(found.values())
    for index, needed in found.items():
        action, earlier = readable(history[index]), "\n".join(map(readable, history[:index]))
        expected = {("name", name) for name in set(names(action)) & set(names(earlier))}
        expected |= {("line", line) for line in lines(action) if line in earlier}
        assert {(need.kind, need.text) for need in needed} == expected
