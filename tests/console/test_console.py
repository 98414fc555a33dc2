"""The console in a real browser, in front of the real stack."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.admin.people import READER, WRITER, Agent, Operator, operated_gateway, rest_of
from tests.support.gateway import new_id
from tests.support.stack import eventually
from tests.support.telemetry import running_inbox

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;</script>"


@pytest.fixture(scope="module")
def inbox():
    with running_inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def gateway(inbox):
    policy = {
        "budgets": [{"scope": "session", "usd": 1}, {"scope": "user", "usd": 500, "per": "day"}],
        "overrides": [{"when": {"agent": "observed"}, "trusted": True, "loops": {"mode": "shadow"}}],
        "alerts": {"notify": {"p3": inbox.webhook("chat")}, "burst": 100},
        "holds": {"lease": 12},
    }
    with operated_gateway(policy) as gateway:
        yield gateway


@pytest.fixture
def visit(page, gateway):
    def visit(route="", token=WRITER):
        page.goto(f"{gateway.stack.admin_url}/#token={token}")
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        page.goto(f"{gateway.stack.admin_url}/#/{route}")

    return visit


def route_of(agent):
    return f"sessions/{quote(agent.id, safe='')}"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def act(page, opener, verb):
    page.get_by_role("button", name=opener, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()


def test_on_call_follows_an_alert_sees_where_the_loop_began_and_stops_it(page, gateway, inbox):
    agent = Agent(gateway, "night_job/7.1", tenant="acme", agent="refactorer").work(5)
    warned_at = 5 + agent.loop_until("nudge")
    with agent.stream() as stream:
        [message] = eventually(lambda: inbox.texts("chat", about="refactorer"))
        page.goto(re.search(r"http://\S+", message)[0])
        page.get_by_label("Token").fill(WRITER)
        page.get_by_role("button", name="Sign in").click()

        expect(page.get_by_role("status")).to_contain_text(re.compile(f"began at step 6.*run_tests.*step {warned_at}"))
        timeline = card(page, "Timeline")
        expect(timeline.get_by_text("Loop from step 6")).to_be_in_viewport()
        expect(timeline.get_by_role("button", pressed=True)).to_have_attribute("data-step", "6")
        expect(timeline.get_by_text("Warned")).to_be_visible()
        expect(page.get_by_text("1 in flight")).to_be_visible()

        act(page, "Stop session", "Stop session")
        expect(page.get_by_text("Stopped by on-call")).to_be_visible()
        assert "an operator stopped this session" in rest_of(stream)
    expect(timeline.get_by_text("Cut", exact=True)).to_be_visible()
    eventually(lambda: not gateway.provider.in_flight)
    assert agent.step().status == 429

    act(page, "Resume", "Resume")
    expect(card(page, "Alerts and actions")).to_contain_text("on-call resumed a session")
    assert agent.step().status == 200


def test_a_spent_session_is_granted_more(page, gateway, visit):
    agent = Agent(gateway)
    agent.step(input_tokens=400_000)
    assert agent.step().status == 429
    visit(route_of(agent))
    expect(page.get_by_role("status")).to_contain_text("A budget is spent")
    page.get_by_role("button", name="Grant budget").click()
    page.get_by_label("US dollars to add").fill("2.50")
    page.keyboard.press("Enter")
    expect(card(page, "Budgets")).to_contain_text("$1.00 / $3.50")
    assert agent.step().status == 200


def test_client_text_stays_text_on_every_page(page, gateway, visit):
    names = dict.fromkeys(("session", "tenant", "agent", "user", "team"), HOSTILE)
    agent = Agent(gateway, **names, parent_agent=f"{HOSTILE}2", model=HOSTILE)
    eventually(lambda: agent.step(HOSTILE, {}, "Error: failed").status == 429)
    operator = Operator(gateway)
    operator.wait_for_tenants(HOSTILE)
    operator.post("/budgets/grant", scope="user", id=HOSTILE, tenant=HOSTILE, usd=1)
    places = {
        f"?tenant={quote(HOSTILE)}": ["Fullest budgets", "Burning fastest", "Recent alerts", "Spend today"],
        f"sessions?search={quote(HOSTILE)}": ["Sessions"],
        "alerts": ["Recent alerts", "Audit log"],
        route_of(agent): ["Timeline", "Agents", "Calls", "Selected call", "Budgets"],
    }
    for route, titles in places.items():
        visit(route)
        for title in titles:
            expect(card(page, title)).to_contain_text(HOSTILE)
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_session_named_like_a_parent_folder_can_be_stopped(page, gateway, visit):
    agent = Agent(gateway, "..").work()
    visit(route_of(agent))
    act(page, "Stop session", "Stop session")
    eventually(lambda: Operator(gateway).session(agent)["state"] == "stopped")


def test_a_cycle_is_marked_and_delegates_stand_lower(page, gateway, visit):
    root = Agent(gateway, agent="root").work()
    for parent, agent in [("root", "a"), ("a", "b"), ("b", "a")]:
        Agent(gateway, root.session, agent=agent, parent_agent=parent).work()
    visit(route_of(root))
    expect(card(page, "Agents").locator(".agent.bad .name")).to_have_text(["a", "b"])
    expect(card(page, "Agents").locator(".edge.cycle")).to_have_count(2)
    boxes = [page.locator(f'[data-step="{step}"]').bounding_box() for step in range(1, 5)]
    assert boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"] < boxes[3]["x"]
    assert boxes[0]["y"] < boxes[1]["y"] == boxes[3]["y"] < boxes[2]["y"]


def test_a_long_session_opens_at_its_loop_and_the_keyboard_walks_it(page, gateway, visit):
    agent = Agent(gateway).work(40)
    agent.loop_until("wrap-up")
    Agent(gateway, agent.session).work(30)
    visit(route_of(agent))
    onset = page.locator('[data-step="41"]')
    expect(onset).to_be_in_viewport()
    onset.click()
    for _ in range(20):
        page.keyboard.press("ArrowLeft")
    expect(page.locator('[data-step="21"]')).to_be_in_viewport()
    expect(card(page, "Calls").locator(".selected td").first).to_have_text("21")


def test_the_overview_starts_empty_and_fills_without_a_reload(page, gateway, visit):
    tenant = new_id()
    visit(f"?tenant={tenant}")
    for text in ("No calls in this time", "No shared budgets in use", "Nothing is burning", "All quiet"):
        expect(page.get_by_text(text)).to_be_visible()
    agent = Agent(gateway, tenant=tenant, agent="observed", user="u-1")
    for _ in range(10):
        agent.fail_again(input_tokens=20_000)
    spent = f"${Operator(gateway).session(agent)['usd']:.2f}"
    expect(card(page, "Spend")).to_contain_text(f"{spent}10 calls")
    expect(card(page, "Fullest budgets")).to_contain_text(f"{spent} / $500.00")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert download.value.path().read_text("utf-8-sig").splitlines()[1].startswith("observed,10,200000,")
    card(page, "Shadow mode would have stopped").get_by_role("link", name=agent.session).click()
    expect(page.get_by_text(re.compile(r"would have stopped this session at step \d"))).to_be_visible()


def test_sessions_are_searched_and_paged(page, gateway, visit):
    team = new_id()
    agents = [Agent(gateway, team=team).work() for _ in range(27)]
    visit("sessions")
    page.get_by_label("Search").fill(team)
    expect(page).to_have_url(re.compile(team))
    expect(page.locator("tbody tr")).to_have_count(25)
    page.get_by_role("button", name="Older").click()
    expect(page.locator("tbody a")).to_have_text([agents[1].id, agents[0].id])
    page.get_by_role("button", name="Stopped").click()
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_the_link_signs_in_and_leaves_no_token_in_the_address(page, gateway):
    page.goto(gateway.stack.console_url)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert gateway.stack.token not in page.url
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill("wrong 密码")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That token was not accepted.")).to_be_visible()


def test_a_read_only_token_has_no_brake(page, gateway, visit):
    visit(route_of(Agent(gateway).work()), READER)
    expect(page.get_by_role("button", name="Stop session")).to_be_disabled()


def test_an_unknown_session_says_so(page, visit):
    visit("sessions/nobody")
    expect(page.get_by_text("Session not found")).to_be_visible()


def test_it_follows_light_and_dark(page, visit):
    visit()
    for scheme, shade in (("dark", r"\d\d?"), ("light", r"2\d\d")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", re.compile(rf"rgb\({shade}, {shade}, {shade}\)"))


def test_while_redis_is_away_it_says_so_keeps_what_it_had_and_recovers(page, gateway, visit):
    agent = Agent(gateway).work(2)
    visit(route_of(agent))
    expect(card(page, "Calls").locator("tbody tr")).to_have_count(2)
    gateway.stack.redis.stop()
    try:
        expect(page.get_by_role("alert")).to_contain_text("The store is unavailable")
        expect(card(page, "Calls").locator("tbody tr")).to_have_count(2)
    finally:
        gateway.stack.redis.start()
    expect(page.get_by_text("Not up to date")).to_be_hidden()
    agent.work()
    expect(card(page, "Calls").locator("tbody tr")).to_have_count(3)
