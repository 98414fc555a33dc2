"""Apprise's own plugins build each request. Only its address is changed, to that of a local receiver."""

import pytest
from requests.adapters import HTTPAdapter

from tests.support.telemetry import policy_of, running_inbox
from tokenbrake.config.load import PolicyError
from tokenbrake.telemetry.alerts import Alert, compose
from tokenbrake.telemetry.receivers import DeliveryError, receivers_of

SECRET = "s3cretS3cretS3cretS3cret"
ALERT = Alert(at=0, severity="p1", kind="loop", title="An agent was stopped", session="s1", user="<!channel> @all")
LINK = "https://brake.example/#/sessions/s1"
SERVICES = {
    "slack": f"slack://T0000000/B0000000/{SECRET}",
    "pagerduty": f"pagerduty://{SECRET}@apikey",
    "feishu": f"feishu://{SECRET}",
    "dingtalk": f"dingtalk://{SECRET}",
    "wecom": f"wecombot://{SECRET}",
    "webhook": f"jsons://hooks.example/{SECRET}",
}


@pytest.fixture(autouse=True)
def inbox(monkeypatch):
    really_send = HTTPAdapter.send
    with running_inbox() as inbox:

        def send_locally(adapter, request, **options):
            request.url = f"http://127.0.0.1:{inbox.server_port}/{request.url.partition('://')[2]}"
            return really_send(adapter, request, timeout=options["timeout"])

        monkeypatch.setattr(HTTPAdapter, "send", send_locally)
        yield inbox


def send(url, alert=ALERT):
    [receiver] = receivers_of(policy_of(alerts={"notify": {"p1": url}}).alerts.notify)
    receiver.send(compose([alert], 0, "https://brake.example"))


def exchange(inbox, service, reply):
    inbox.reply = reply
    send(SERVICES[service])
    [(path, payload)] = inbox.received
    return path, payload


def check(text):
    assert text.startswith("tokenbrake P1: An agent was stopped")
    assert LINK in text.splitlines()
    assert "channel" in text
    assert not set("<@") & set(text)


def test_slack(inbox):
    path, payload = exchange(inbox, "slack", b"ok")
    assert path == f"/hooks.slack.com/services/T0000000/B0000000/{SECRET}"
    assert payload["mrkdwn"] is False
    check("{title}\n{text}".format(**payload["attachments"][0]))


def test_pagerduty(inbox):
    path, event = exchange(inbox, "pagerduty", b'{"status": "success"}')
    assert path == "/events.pagerduty.com/v2/enqueue"
    assert (event["routing_key"], event["event_action"], event["payload"]["severity"]) == (
        SECRET,
        "trigger",
        "critical",
    )
    check(event["payload"]["summary"])


def test_the_link_survives_a_pagers_limit_on_length(inbox):
    texts = dict.fromkeys(("title", "detail", "tenant", "user", "team", "agent"), "x" * 500)
    send(SERVICES["pagerduty"], Alert(at=0, severity="p1", kind="loop", session="s1", **texts))
    assert LINK in inbox.received[0][1]["payload"]["summary"][:1024].splitlines()


def test_feishu(inbox):
    path, payload = exchange(inbox, "feishu", b'{"code": 0}')
    assert (path, payload["msg_type"]) == (f"/open.feishu.cn/open-apis/bot/v2/hook/{SECRET}/", "text")
    check(payload["content"]["text"])


def test_dingtalk(inbox):
    path, payload = exchange(inbox, "dingtalk", b'{"errcode": 0}')
    assert (path, payload["msgtype"]) == (f"/oapi.dingtalk.com/robot/send?access_token={SECRET}", "text")
    assert payload["at"] == {"atMobiles": [], "isAtAll": False}
    check(payload["text"]["content"])


def test_wecom(inbox):
    path, payload = exchange(inbox, "wecom", b'{"errcode": 0}')
    assert (path, payload["msgtype"]) == (f"/qyapi.weixin.qq.com/cgi-bin/webhook/send?key={SECRET}", "text")
    check(payload["text"]["content"])


def test_a_plain_webhook(inbox):
    path, payload = exchange(inbox, "webhook", b"")
    assert (path, payload["type"]) == (f"/hooks.example/{SECRET}", "failure")
    check("{title}\n{message}".format(**payload))


@pytest.mark.parametrize("service", SERVICES)
def test_a_failure_names_its_cause_and_no_secret(inbox, service, capfd, caplog):
    inbox.failures = [(503, b"")]
    with pytest.raises(DeliveryError, match="503") as raised:
        send(SERVICES[service])
    assert SECRET not in f"{raised.value} {capfd.readouterr()} {caplog.text}"


@pytest.mark.parametrize("service", ["feishu", "dingtalk", "wecom"])
def test_a_refusal_with_status_200_is_a_failure(inbox, service):
    inbox.failures = [(200, b'{"code": 9499, "errcode": 9499}')]
    with pytest.raises(DeliveryError, match="9499"):
        send(SERVICES[service])


def test_a_url_can_come_from_the_environment(inbox, monkeypatch):
    with pytest.raises(DeliveryError, match="ALERT_HOOK is not set"):
        send("${ALERT_HOOK}")
    monkeypatch.setenv("ALERT_HOOK", SERVICES["webhook"] + "\n")
    send("${ALERT_HOOK}")
    assert inbox.tries == [f"/hooks.example/{SECRET}"]


def test_a_bad_url_fails_the_policy_without_being_quoted(capfd, caplog):
    with pytest.raises(PolicyError, match=r"alerts\.notify\.p1\[0\]: .*apprise URL") as raised:
        send(f"slak://{SECRET}")
    assert SECRET not in f"{raised.value} {capfd.readouterr()} {caplog.text}"
