import json

from tests.support.gateway import new_id, question
from tests.support.stack import eventually


def session_budget(tokens):
    return {"budgets": [{"scope": "session", "tokens": tokens}]}


def test_editing_a_limit_never_resets_what_was_spent(gateway):
    gateway.answer_with(tokens=500)
    session = new_id()
    gateway.use_policy(session_budget(1000))
    gateway.post(question(), session)
    gateway.use_policy(session_budget(530))
    assert gateway.post(question(), session).status == 429
    gateway.use_policy(session_budget(2000))
    assert gateway.post(question(), session).headers["x-tokenbrake-remaining"] == "tokens=1473; scope=session"


def test_a_configmaps_symlink_swap_is_followed_with_no_signal(gateway, tmp_path):
    def publish(version, tokens):
        (tmp_path / version).mkdir()
        (tmp_path / version / "policy.yaml").write_text(json.dumps(session_budget(tokens)))
        (tmp_path / "next").symlink_to(version)
        (tmp_path / "next").replace(tmp_path / "..data")

    def remaining():
        return gateway.post(question(), new_id()).headers["x-tokenbrake-remaining"]

    publish("first", 7000)
    link = gateway.stack.policy_path.with_suffix(".link")
    link.symlink_to(tmp_path / "..data" / "policy.yaml")
    link.replace(gateway.stack.policy_path)
    eventually(lambda: remaining() == "tokens=7000; scope=session")
    publish("second", 9000)
    eventually(lambda: remaining() == "tokens=9000; scope=session")


def test_a_bad_file_keeps_the_old_policy_and_says_why(gateway):
    gateway.use_policy(session_budget(5))
    gateway.stack.policy_path.write_text("budgets: [{scope: session, tokns: 9000}]")
    complaint = eventually(lambda: [line for line in gateway.stack.log() if "tokns" in line.get("cause", "")])
    assert "did you mean `tokens`?" in complaint[0]["cause"]
    assert gateway.post(question(), new_id()).status == 429
