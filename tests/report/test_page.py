"""The report, in a real browser."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from backfold import Compactor
from tests.inspection.work import answer, line, run, session
from tests.support.shared import SHARED, needs_shared
from tests.transcripts import sessions
from tests.transcripts.sessions import GOOD, SUMMARY, saved

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
FOLD = ("--policy", "fold", "--window", "8k")
MARKUP = (
    '</script><script>window.owned = 1</script><img src="x" onerror="window.owned = 1"><!--'
    "<script>{{ 7 * 7 }}&amp;\u2028</pre></title><a href=javascript:1>x</a>"
)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the report of a file. It must raise no error and ask for nothing but itself."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, offline=True)
    page, output, trouble = context.new_page(), tmp_path / "report.html", []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == output.as_uri() or trouble.append(request))

    def open_report(path, *arguments):
        run("report", path, "-o", output, *arguments)
        page.goto(output.as_uri())
        return page

    yield open_report
    context.close()
    assert trouble == []


def test_the_page_agrees_with_explain_at_any_step(opened, tmp_path):
    path = saved(tmp_path, session())
    page = opened(path, *FOLD)
    cuts = answer("explain", path, *FOLD, "--json")["cuts"]
    assert page.locator("#chart .cut").count() == len(cuts) > 1
    expect(page.locator("#chart .limit")).to_have_text("window 8k")
    for kind in ("system", "summary", "user", "replies", "results"):
        assert page.locator(f"#chart .area.{kind}").count() == 1
    page.locator("#chart .cut circle").first.click(force=True)
    told = answer("explain", path, *FOLD, "--json", "--at", cuts[0]["step"])
    expect(page.locator("#step-title")).to_contain_text(f"Step {told['step']} of 41")
    expect(page.locator("#step-title")).to_contain_text(f"{sum(told['tokens'].values()):,} tokens")
    fates = [message["fate"] for message in told["messages"]]
    expect(page.locator("#history-count")).to_contain_text(f"archived {fates.count('archived')}")
    sent = [str(m["number"] or "") for m in told["messages"] if m["in_request"]]
    assert page.locator("#request .number").all_inner_texts() == ["", *sent]


def test_an_address_leads_to_its_original_and_back(opened, tmp_path):
    path = saved(tmp_path, {**session(), "tools": [Compactor().recall_tool]})
    page = opened(path, *FOLD)
    link = page.locator("#reader-text a").last
    address = link.inner_text()
    link.click()
    expect(page.locator("#reader-about")).to_contain_text(address[:13])
    original = run("explain", path, "--show", address).stdout
    assert original.splitlines()[0] in page.locator("#reader-text").inner_text()
    expect(page.locator("#history [aria-selected=true]")).to_be_in_viewport()
    page.get_by_role("button", name="Back").click()
    expect(page.locator("#reader-title")).to_have_text("fold")


def test_a_changed_message_can_be_read_as_sent_and_as_stored(opened, tmp_path):
    export = sessions.opencode()
    del export["messages"][3:5]
    export["messages"][1]["parts"][1]["state"]["time"]["compacted"] = 55
    page = opened(saved(tmp_path, export))
    page.locator("#request .row", has_text="cleared").click()
    expect(page.locator("#reader-text")).to_have_text("[Old tool result content cleared]")
    page.get_by_role("button", name="Original").click()
    expect(page.locator("#reader-text")).to_have_text(GOOD)


def test_it_works_by_keyboard_alone(opened, tmp_path):
    page = opened(saved(tmp_path, session()), "--policy", "deepagents", "--window", "8k")
    title, keys = page.locator("#step-title"), page.keyboard
    keys.press("ArrowLeft")
    expect(title).to_contain_text("Step 40 of 41")
    keys.press("[")
    step = re.search(r"before step (\d+)", page.locator("#cut").inner_text())[1]
    expect(title).to_contain_text(f"Step {step} of")
    keys.press("/")
    keys.type(line(2, 11).upper()[:22])
    expect(page.locator("#history-count")).to_have_text("found in 1 message")
    expect(page.locator("#request-count")).to_have_text("found in 0 messages")
    expect(page.locator("#reader-text mark")).to_have_text(line(2, 11)[:22])
    keys.press("Escape")
    keys.press("Enter")
    keys.press("ArrowDown")
    expect(page.locator("#reader-title")).to_have_text("#8 assistant")
    keys.press("Shift+Tab")
    keys.press("Enter")
    expect(page.locator("#reader-title")).to_contain_text("needed later")
    expect(page.locator("#reader-text")).to_contain_text("missing at step")


def test_it_follows_the_system_s_theme_and_can_leave_it(opened, tmp_path):
    page = opened(saved(tmp_path, sessions.pi()))

    def is_dark():
        colour = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    assert not is_dark()


def test_markup_and_scripts_in_a_transcript_stay_text(opened, tmp_path):
    hostile, quoted = sessions.dumped(sessions.claude_code()), json.dumps(MARKUP)[1:-1]
    for word in (SUMMARY, GOOD, '"read'):
        hostile = hostile.replace(word, word + quoted)
    hostile = hostile.replace('"role": "assistant"', f'"role": "assistant", "model": "{quoted}"')
    (path := tmp_path / "&lt;b&gt;.jsonl").write_text(hostile.replace(GOOD, r"\ud83d"), "utf-8")
    page = opened(path)
    assert page.locator("#reader-text").text_content() == SUMMARY + MARKUP
    assert page.locator("h1").inner_text() == path.name
    assert MARKUP in page.locator("header .faint").text_content()
    page.locator("#search").fill("<img")
    for row in range(2):
        page.locator("#history .row").nth(row).click()
        expect(page.locator("#reader-text mark").first).to_have_text("<img")
    assert page.evaluate("window.owned") is None
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@needs_shared
def test_the_largest_transcript_keeps_few_rows_in_the_document(opened):
    page = opened(SHARED / "corpus" / "native" / "codex" / "codex-issue-marathon.jsonl.gz")
    assert page.locator("#chart .cut").count() == 3
    page.locator("#history").press("End")
    expect(page.locator("#reader-title")).to_have_text("#862 assistant")
    assert page.locator(".row").count() < 80


def test_credentials_stay_out_of_the_page(tmp_path):
    body, key = session(), "ghp_" + "a1B2" * 9
    body["messages"][1]["content"] += f" Use {key}."
    page = run("report", saved(tmp_path, body), *FOLD, "-o", "-").stdout
    assert key not in page and "Use [masked]" in page


def test_it_replaces_an_older_page_and_nothing_else(tmp_path):
    path = saved(tmp_path, sessions.pi())
    before = path.read_bytes()
    assert "Choose another path" in run("report", path, "-o", path, status=1).stderr
    assert "Choose another path" in run("report", path, "-o", path / "x.html", status=1).stderr
    assert path.read_bytes() == before
    for _ in range(2):
        run("report", path, "-o", tmp_path / "report.html")
