import pytest

from tests.store.books import Books, budget, request
from tests.support.redis import PASSWORD, Certificates, Cluster, Sentinel, Standalone
from tokenbrake.store.connection import StoreUnavailableError, connect

USER = budget("user", 1000)


async def keeps_books(ledger):
    books = Books(ledger)
    await books.settle(await books.hold(USER), 10, 10)
    return await books.standing(USER) == (20, 0)


async def test_the_password_may_come_apart_from_the_url(store, open_ledger):
    assert await keeps_books(open_ledger(store.url.replace(f":{PASSWORD}@", ""), PASSWORD))


@pytest.mark.parametrize("given", ["", ":not-the-one@"])
async def test_a_missing_or_wrong_password_is_named_and_not_shown(store, open_ledger, given):
    books = Books(open_ledger(store.url.replace(f":{PASSWORD}@", given)))
    with pytest.raises(StoreUnavailableError, match=r"(?i)authentication|password") as caught:
        await books.admit(request(USER))
    assert "not-the-one" not in str(caught.value)


async def test_a_user_that_is_confined_to_our_keys_is_enough(store, open_ledger):
    for node in store.primaries:
        node.run("ACL", "SETUSER", "tokenbrake", "on", ">p@ss/word", "~tb*", "+@all", "-@dangerous", "+info")
    assert await keeps_books(open_ledger(store.url.replace(f":{PASSWORD}@", "tokenbrake:p%40ss%2Fword@")))


@pytest.mark.parametrize(
    "kind", [Standalone, *(pytest.param(each, marks=pytest.mark.full) for each in (Cluster, Sentinel))]
)
async def test_tls_with_a_client_certificate_and_only_to_a_trusted_server(tmp_path, open_ledger, kind):
    with kind(tmp_path, tls=True) as store:
        assert await keeps_books(open_ledger(store.url))

        other_authority = store.url.replace(str(store.tls.ca), str(Certificates(tmp_path / "other").ca))
        distrustful = open_ledger(other_authority)
        with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
            await Books(distrustful).admit(request(USER))

        assert await keeps_books(open_ledger(f"{other_authority}&ssl_cert_reqs=none&ssl_check_hostname=false"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:6379", "starts with redis://"),
        ("http://:secret@localhost", "starts with redis://"),
        ("unix+cluster:///run/redis", "starts with redis://"),
        ("redis+sentinel://:secret@localhost", "master's name"),
        ("redis+cluster://:secret@localhost,", "names no host"),
        ("redis://:secret@localhost,127.0.0.1", "several hosts"),
        ("redis://:secret/more@localhost", "percent-encode"),
        ("redis+cluster://:secret#more@localhost", "percent-encode"),
        ("redis://:secret@localhost?tls=true", "tls"),
        ("redis+sentinel://:secret@localhost/books?ssl_ca_certs=ca.pem", "ssl_ca_certs"),
        ("redis+cluster://:secret@localhost?db=1", "db"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_without_its_password(url, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        connect(url)
    assert "secret" not in str(caught.value)
