"""Who may ask what, and what a request that makes no sense gets."""

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.admin.people import READER, Agent, Operator, error_of, path_of
from tests.support.telemetry import DEFAULT_POLICY
from tests.support.upstream import call
from tokenbrake.admin import create_app
from tokenbrake.admin.tokens import Token, read_tokens
from tokenbrake.local.processes import claim_port
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger


async def is_ready():
    return True


def routes(method):
    app = create_app(None, lambda: DEFAULT_POLICY, (), is_ready)
    paths = [route.resource.canonical for route in app.router.routes() if route.method == method]
    return [path.removeprefix("/api").replace("{id}", "any") for path in paths if path.startswith("/api/")]


@pytest.mark.parametrize("token", ["", "wrong", "writer-secre", "é"])
def test_every_route_needs_a_token(gateway, token):
    stranger = Operator(gateway, token)
    replies = [stranger.send(path) for path in routes("GET")] + [stranger.send(path, {}) for path in routes("POST")]
    assert len(replies) >= 15
    assert {error_of(reply) for reply in replies} == {(401, "unauthorized")}


def test_a_read_only_token_reads_and_changes_nothing(gateway):
    agent, reader = Agent(gateway).work(), Operator(gateway, READER)
    assert reader.get("/status")["token"] == {"name": "finance", "may_write": False}
    assert {error_of(reader.send(path, {})) for path in routes("POST")} == {(403, "read_only")}
    assert error_of(reader.send(f"{path_of(agent)}/stop", {})) == (403, "read_only")
    assert reader.session(agent)["state"] == "active"


@pytest.mark.parametrize(
    ("tokens", "expected"), [((), (403, "api_off")), ([Token("a", "b")], (503, "store_unavailable"))]
)
async def test_health_answers_when_the_api_cannot(tokens, expected):
    ledger = Ledger(connect(f"redis://127.0.0.1:{claim_port()}"))
    async with TestClient(TestServer(create_app(ledger, lambda: DEFAULT_POLICY, tokens, is_ready))) as client:
        reply = await client.get("/api/sessions", headers={"authorization": "Bearer b"})
        assert (reply.status, (await reply.json())["error"]["code"]) == expected
        assert [(await client.get(path)).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    await ledger.close()


@pytest.mark.parametrize(
    ("path", "query", "named"),
    [
        ("/sessions", {"usr": "a"}, "usr"),
        ("/sessions", {"limit": 0}, "limit"),
        ("/sessions", {"limit": "many"}, "limit"),
        ("/sessions", {"state": "asleep"}, "state"),
        ("/sessions", {"cursor": "+inf::a"}, "cursor"),
        ("/sessions", {"min_usd": "nan"}, "min_usd"),
        ("/spend", {"by": "colour"}, "api_key"),
        ("/spend", {"from": "yesterday"}, "from"),
        ("/spend", {"from": "2030-01-02", "to": "2030-01-01"}, "from"),
        ("/spend", {"from": "0001-01-01"}, "400 days"),
        ("/spend/series", {"minutes": 10**6}, "minutes"),
        ("/alerts", {"severity": "p0"}, "severity"),
        ("/tune", {"days": 30}, "days"),
    ],
)
def test_a_bad_query_is_told_what_is_wrong(operator, path, query, named):
    reply = operator.send(path, **query)
    assert error_of(reply) == (400, "bad_request")
    assert named in reply.body.decode()


def test_other_mistakes_get_json_too(operator):
    assert error_of(operator.send("/nothing")) == (404, "not_found")
    assert error_of(operator.send("/sessions/nobody")) == (404, "not_found")
    assert error_of(operator.send("/sessions/nobody/stop", {})) == (404, "not_found")
    assert error_of(operator.send("/sessions/nobody/stop")) == (405, "method_not_allowed")
    assert operator.send("/budgets/grant", b" " * 20_000).status == 413


def test_the_console_is_served_under_a_strict_policy_and_nothing_beside_it(operator):
    page = call(f"{operator.url}/", None)
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert call(f"{operator.url}/console/main.js", None).status == 200
    assert call(f"{operator.url}/console/%2E%2E/tokens.py", None).status in (403, 404)


def test_tokens_are_read_as_people_write_them():
    environ = {"TOKENBRAKE_ADMIN_TOKEN": "one\n", "TOKENBRAKE_ADMIN_TOKENS": "ops: two ,\r\n\r\nbi:three:READ\r\n"}
    assert read_tokens(environ) == (Token("admin", "one"), Token("ops", "two"), Token("bi", "three", may_write=False))


@pytest.mark.parametrize(
    "entries", ["s3cret", "a:s3cret:write", "a b:s3cret", "a:s3cret,b:s3cret", "s3cret:read", "a:"]
)
def test_a_bad_token_list_is_refused_without_quoting_it(entries):
    with pytest.raises(ValueError, match="TOKENBRAKE_ADMIN_TOKENS, entry") as raised:
        read_tokens({"TOKENBRAKE_ADMIN_TOKENS": entries})
    assert "s3cret" not in str(raised.value)
