"""The report in Chromium, along the paths that a reader takes.

It needs Chromium on PATH, Playwright, and axe-core where `.ci/long report` installs it.
"""

import base64
import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import pytest
import transcripts
from processes import tokwise

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

ROOT = Path(__file__).parents[1]
CHROMIUM = shutil.which("chromium")
AXE = ROOT / ".venv/npm/node_modules/axe-core/axe.min.js"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
# The printable part of A4.
PAPER = {"viewport": {"width": 700, "height": 1000}}
MARKUP = "</script><img src=x onerror=alert(1)><!--\"'&"
DEAREST_DAY = "2026-03-04"
LONG_ID = "0d1f2e3c-4b5a-4968-8776-a5b4c3d2e1f0"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
on_both_screens = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page, and at the end holds it to no request, no error and no dialog."""
    faults = []
    contexts = []

    def open_page(path, screen=DESKTOP, **options):
        contexts.append(browser.new_context(**screen, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(10_000)
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def report(home, *arguments):
    done = tokwise(home, "report", "--timezone", "UTC", "-o", home / "report.html", *arguments)
    assert done.returncode == 0, done.stderr
    return home / "report.html", done


def filled_ledger(path, server):
    """The released ledger, with a loss, an unpriced request, one that was cut short, and two more MCP servers."""
    shutil.copy(ROOT / "fixtures/27308b1/ledger.db", path)
    requests = "id, at, tokenizer, api, model, conversation, input_tokens, output_tokens, cost, saved_tokens, saved"
    calls = "id, at, tokenizer, source, tool, baseline, before_tokens, after_tokens"
    with closing(sqlite3.connect(path)) as ledger, ledger:
        at, saved, baseline = ledger.execute("SELECT requests.at, max(saved), baseline FROM requests, calls").fetchone()
        ledger.executemany(
            f"INSERT INTO requests ({requests}) VALUES (?, {at}, 'chars', 'anthropic', ?, 'c', 900, ?, ?, 0, ?)",
            [("a", "loser", 9, saved, -saved // 2), ("b", server, 9, None, None), ("c", "cut", None, None, None)],
        )
        ledger.executemany(
            f"INSERT INTO calls ({calls}) VALUES (?, {at}, 'chars', ?, ?, '{baseline}', ?, ?)",
            [("a", server, "find", 900, 100), ("b", server, "list", 300, 100), ("c", "wordy", "find", 0, 70)],
        )
    return path


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A page with every kind of day, 50 causes, 5 misses in a row, a sub-agent, and a filled ledger."""
    home = tmp_path_factory.mktemp("full")
    folder = home / "transcripts"
    transcripts.write(folder, LONG_ID, DEAREST_DAY, requests=300, tools=("Read", "Bash"), misses=(7, 8, 9, 10, 290))
    transcripts.write(folder, LONG_ID, DEAREST_DAY, agent="helper")
    tools = [f"tool_{number}" for number in range(50)]
    transcripts.write(folder, "many-tools", "2026-03-05", requests=52, project="docs", tools=tools)
    transcripts.write(folder, "old", "2023-03-04", model="claude-3-haiku")
    transcripts.write(folder, "unpriced", "2026-03-01", model="acme-1")
    return report(home, folder, "--ledger", filled_ledger(home / "ledger.db", "tracker"))[0]


def card(page, title):
    return page.locator("section:visible").filter(has=page.get_by_role("heading", name=title, level=2))


def rows(section):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return section.locator("tbody tr").evaluate_all(cells)


def open_dearest_conversation(page):
    card(page, "Conversations, dearest first").get_by_role("link").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Conversation")


def assert_nothing_is_cut_off(page):
    cut_off = """() => [...document.querySelectorAll('h1, h2, td, tbody th, code, svg, svg text, p')]
        .filter(it => it.checkVisibility() && it.getBoundingClientRect().width > 0)
        .filter(it => it.getBoundingClientRect().left < 0 || it.getBoundingClientRect().right >
            (it.closest('.card') ?? document.documentElement).getBoundingClientRect().right)
        .map(it => it.textContent)"""
    assert page.evaluate(cut_off) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@on_both_screens
def test_the_first_screen_has_the_total_the_main_causes_and_the_best_remedy(visit, full, screen):
    for has_script in (True, False):
        page = visit(full, screen, java_script_enabled=has_script)
        for selector in ("#period", "#total", "#saving", "#causes > ul", "#best-remedy .change"):
            box = page.locator(selector).bounding_box()
            assert box["y"] + box["height"] <= screen["viewport"]["height"], selector
    # The ledger's entries are later than any transcript.
    assert page.locator("#period").inner_text() == "All that was recorded: 2023-03-04 to 2026-12-26 (UTC)"
    assert re.match(r"\$[\d.]+ \+ unpriced for 361 requests", page.locator("#total").inner_text())
    assert "about -$" in page.locator("#best-remedy").inner_text()


def test_the_dearest_day_is_named_and_reached_by_keyboard(visit, full):
    page = visit(full)
    days = card(page, "Cost by day").first
    expect(days.locator(".verdict")).to_contain_text(f"Dearest by what has a price: Wed {DEAREST_DAY}")
    chart = days.get_by_role("slider")
    for _ in range(20):
        page.keyboard.press("Tab")
        if chart.evaluate("it => it === document.activeElement"):
            break
    for key, day in [("Home", "2023-03-04"), ("End", "2026-03-05"), ("ArrowLeft", DEAREST_DAY)]:
        page.keyboard.press(key)
        assert day in chart.get_attribute("aria-valuetext")

    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Day {DEAREST_DAY}")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Conversation {LONG_ID}")).to_be_focused()
    page.go_back()
    page.go_back()
    expect(chart).to_be_focused()


def test_a_finger_reaches_a_day_that_is_narrower_than_a_pixel(visit, full):
    page = visit(full, PHONE)
    days = card(page, "Cost by day").first
    days.get_by_role("slider").tap(position={"x": 120, "y": 50})
    expect(days.locator(".reading")).to_contain_text("2023-03-04")
    for _ in range(2):
        days.get_by_role("button", name="Later").tap()
    days.locator(".reading").get_by_role("link", name=DEAREST_DAY).tap()
    agents = [row[3] for row in rows(card(page, "Its conversations"))]
    assert agents == ["Claude Code", "Claude Code sub-agent"]


def test_days_are_to_scale_and_an_unpriced_one_is_marked(visit, full):
    days = card(visit(full), "Cost by day").first
    old, dearest, last = days.locator("rect.day").evaluate_all("bars => bars.map(bar => bar.x.baseVal.value)")
    assert (dearest - old) / (last - dearest) == pytest.approx(3 * 365 + 1, rel=0.01)
    expect(days.locator(".unpriced")).to_have_count(1)
    days.get_by_role("button", name="Earlier").click()
    expect(days.locator(".reading")).to_contain_text("2026-03-01: unpriced for 3 requests")


def test_the_causes_beyond_the_main_ones_have_a_row_and_all_add_up(visit, full):
    page = visit(full)

    def dollars(selector):
        return sum(float(re.search(r"\$([\d.]+)", text)[1]) for text in page.locator(selector).all_text_contents())

    assert dollars("#causes > ul b, #causes summary b") == pytest.approx(dollars(".total"), abs=0.03)
    page.locator("#causes summary").click()
    hidden = int(re.match(r"(\d+) smaller", page.locator("#causes summary").inner_text())[1])
    assert page.locator("#causes details a:visible").count() == hidden > 50


@on_both_screens
@pytest.mark.parametrize(
    ("section", "link", "conversations"),
    [
        ("Where it went", "5 cache misses: the lifetime ran out", [LONG_ID[:13]]),
        ("Projects", "/srv/docs", ["many-tools"]),
        ("Models", "claude-3-haiku", ["old"]),
        ("The dearest days", "2026-03-01", ["unpriced"]),
    ],
)
def test_each_sum_leads_to_its_conversations(visit, full, screen, section, link, conversations):
    page = visit(full, screen)
    card(page, section).get_by_role("link", name=link).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(link)
    listed = card(page, "Its conversations")
    assert [row[0] for row in rows(listed)] == conversations
    assert_nothing_is_cut_off(page)
    listed.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Conversation {conversations[0]}")


@on_both_screens
def test_a_conversation_shows_each_miss_its_axes_and_its_sub_agents(visit, full, screen):
    page = visit(full, screen)
    open_dearest_conversation(page)
    chart = card(page, "The window over time")
    assert len(set(chart.locator("path.miss").evaluate_all("marks => marks.map(it => it.getAttribute('d'))"))) == 5
    assert chart.locator("text.x").count() >= 2 and "300K" in chart.locator("text.y").all_text_contents()
    expect(chart.locator(".legend")).to_contain_text("reading files")
    misses = rows(card(page, "5 cache misses"))
    assert [(row[1], row[3]) for row in misses] == [("the lifetime ran out", n) for n in ("7", "8", "9", "10", "290")]
    assert all(row[-1].startswith("~$") for row in misses)
    assert_nothing_is_cut_off(page)

    card(page, "Sub-agents").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Sub-agent {LONG_ID}/helper")
    page.get_by_role("link", name="conversation that started it").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Conversation {LONG_ID}")


def test_a_conversation_shows_all_that_the_terminal_does(visit, full, home):
    page = visit(full)
    open_dearest_conversation(page)
    shown = " ".join(page.locator("#inner").inner_text().split())
    printed = tokwise(home, "audit", full.parent / "transcripts", LONG_ID[:8], "--timezone", "UTC").stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert len(lines) > 60
    assert "What would have helped" in lines
    # The page has a remedy's change below its name.
    assert [line for line in lines if line.replace(": about", " about") not in shown] == []


def test_savings_have_a_sum_for_each_server_say_what_they_lack_and_keep_green_for_one_thing(visit, full):
    page = visit(full)
    servers = {row[0]: row[-1] for row in rows(card(page, "Savings modelled for MCP servers"))}
    assert (servers["tracker"], servers["wordy"]) == ("+1,000", "-70")
    measured = card(page, "Savings measured by the proxy")
    expect(measured).to_contain_text("The dollars leave out 2 requests of unknown cost")
    expect(measured).to_contain_text("Of 1 request cut short")
    assert measured.locator("tr", has_text="loser").locator(".loss").inner_text().startswith("-$")

    green = """() => [...document.querySelectorAll('body *')].filter(it => {
        const style = getComputedStyle(it);
        return [style.color, style.backgroundColor, style.fill].some(colour => {
            const [red, green, blue] = colour.match(/\\d+/g)?.map(Number) ?? [];
            return green > red + 20 && green > blue + 20;
        });
    }).map(it => [it.dataset.label ?? it.parentElement.id, it.textContent[0]].join(' '))"""
    assert set(page.evaluate(green)) == {"saving $", "Net saving $"}


def test_no_width_cuts_anything_off(visit, full):
    page = visit(full)
    for go_on in (lambda: None, lambda: open_dearest_conversation(page)):
        go_on()
        for width in range(320, 1280, 40):
            page.set_viewport_size({"width": width, "height": 800})
            assert_nothing_is_cut_off(page)


def test_print_has_what_the_screen_shows(visit, full):
    page = visit(full, color_scheme="dark")
    shown = """() => [...document.querySelectorAll('td, tbody th, .bar, rect.day, path[class^=layer], path.miss')]
        .filter(it => it.checkVisibility() && it.getBoundingClientRect().height > 0).map(it => it.textContent)"""
    for go_on in (lambda: None, lambda: open_dearest_conversation(page)):
        page.emulate_media(media="screen")
        page.set_viewport_size(DESKTOP["viewport"])
        go_on()
        on_screen = page.evaluate(shown)
        page.emulate_media(media="print")
        page.set_viewport_size(PAPER["viewport"])
        assert [text for text in page.evaluate(shown) if text] == [text for text in on_screen if text]
        assert_nothing_is_cut_off(page)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
        # The bars' colours are in the PDF, although a browser leaves backgrounds out unless it is told otherwise.
        assert (79, 127, 232) in colours_in(page.pdf(format="A4", print_background=False))
    assert (54, 114, 224) in colours_in(page.pdf(format="A4", print_background=False))


def colours_in(pdf):
    streams = re.findall(rb"FlateDecode.*?stream\n(.*?)endstream", pdf, re.S)
    drawing = b"".join(zlib.decompress(stream) for stream in streams)
    fills = re.findall(rb"([\d.]+) ([\d.]+) ([\d.]+) rg", drawing)
    return {tuple(round(255 * float(part)) for part in fill) for fill in fills}


@on_both_screens
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_accessibility_checker_finds_nothing_in_any_view(visit, full, screen, scheme):
    page = visit(full, screen, color_scheme=scheme)
    is_dark = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")
    assert is_dark == (scheme == "dark")
    page.evaluate(AXE.read_text())
    # The checker would fetch style sheets, of which the page has none.
    check = """() => axe.run({preload: false, rules: {'target-size': {enabled: true}}})
        .then(found => found.violations.map(it => [it.id, it.nodes.slice(0, 3).map(node => node.html)]))"""
    for address, heading in [("", "Where the tokens went"), ("group/0", "Cause"), ("conversation/0", "Conversation")]:
        page.evaluate(f"location.hash = '{address}'")
        expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
        assert page.evaluate(check) == []
        assert_nothing_is_cut_off(page)


@on_both_screens
def test_names_full_of_markup_stay_text(visit, home, screen):
    names = {"project": MARKUP, "tools": (MARKUP, "Read", f"mcp__{MARKUP}__x"), "file": MARKUP * 9}
    transcripts.write(home / "all", MARKUP, "2026-03-04", requests=12, **names)
    transcripts.write(home / "all", MARKUP, "2026-03-04", agent=MARKUP, model=MARKUP, **names)
    page = visit(report(home, home / "all", "--ledger", filled_ledger(home / "ledger.db", MARKUP))[0], screen)
    addresses = page.locator("#overview a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert len(set(addresses)) > 10
    for address in ["#overview", *set(addresses)]:
        assert re.fullmatch(r"#(overview|group/\d+|conversation/\d+)", address)
        page.evaluate(
            "address => { document.querySelector('#inner').replaceChildren(); location.hash = address }", address
        )
        expect(page.locator("main")).to_contain_text("<img src=x", use_inner_text=True)
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2
        assert_nothing_is_cut_off(page)


def test_the_policy_forbids_the_network_and_any_other_script(browser, full):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(full.as_uri())
        refused = """async () => {
            const refusals = [];
            document.addEventListener('securitypolicyviolation', event => refusals.push(event.effectiveDirective));
            document.body.append(Object.assign(document.createElement('script'), {text: 'window.hasRun = true'}));
            await fetch('data:,').catch(() => {});
            await new Promise(done => setTimeout(done, 200));
            return [window.hasRun ?? false, ...refusals.sort()];
        }"""
        assert page.evaluate(refused) == [False, "connect-src", "script-src-elem"]


def all_that_is_in(path):
    text = path.read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    return text + "".join(gzip.decompress(base64.b64decode(pack)).decode() for pack in data["packs"])


def test_the_page_holds_no_prompt_and_no_key_and_a_private_one_no_path(full, home):
    usual = all_that_is_in(full)
    assert all(name in usual for name in ("cart.py", "/srv/shop", "Bash: make"))
    assert transcripts.PROMPT not in usual and transcripts.KEY not in usual and "make all" not in usual
    private = all_that_is_in(report(home, full.parent / "transcripts", "--private", "--ledger", home / "typo.db")[0])
    assert "project 1" in private and "file 1" in private
    assert not any(name in private for name in ("cart.py", "/srv", "shop", str(home)))


def test_without_data_it_says_what_to_do_and_names_the_period(visit, full, home):
    path, done = report(home)
    assert "tokwise report PATH" in done.stdout
    page = visit(path, PHONE)
    expect(page.locator("#guidance")).to_contain_text("tokwise report PATH")
    assert ["Claude Code", "~/.claude/projects"] in rows(card(page, "The places that were searched"))

    path, done = report(home, full.parent / "transcripts", "--since", "7d")
    page = visit(path)
    for text in (done.stdout, page.locator("body").inner_text()):
        assert re.search(r"From \d{4}-\d\d-\d\d.* to now \(UTC\)", text)
        assert "The newest is of 2026-03-05" in text and "--since 2026-03-05" in text


def test_a_conversation_says_why_it_is_unpriced(visit, full):
    page = visit(full)
    card(page, "Conversations, dearest first").get_by_role("link", name="unpriced").click()
    expect(page.locator("#inner .caveat")).to_contain_text("no price for acme-1")


def test_a_phone_has_room_for_sums_that_are_partly_unpriced(visit, home):
    for model in ("claude-3-haiku", "acme-1"):
        transcripts.write(home / "all", model, DEAREST_DAY, model=model, project="long-name/" * 9)
    assert_nothing_is_cut_off(visit(report(home, home / "all")[0], PHONE))


def test_a_mistyped_ledger_is_warned_of_in_the_terminal_and_on_the_page(visit, full, home):
    path, done = report(home, full.parent / "transcripts", "--ledger", home / "typo.db")
    assert done.stderr == tokwise(home, "savings", "--ledger", home / "typo.db").stderr != ""
    expect(visit(path).locator(".caveat").last).to_contain_text("typo.db: there is no such file")


def test_2000_conversations_stay_small_and_any_of_them_is_found(visit, home):
    subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", home / "all", "2000", "12"], check=True)
    path, _ = report(home, home / "all")
    assert path.stat().st_size < 10e6
    page = visit(path)
    assert page.locator("*").count() < 3_000
    wanted = json.loads((home / "all/1999.jsonl").read_text().splitlines()[1])["sessionId"]
    page.get_by_role("searchbox").fill(wanted[:8])
    open_dearest_conversation(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text(wanted)
