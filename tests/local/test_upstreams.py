import pytest

from tokenbrake.local.upstreams import Upstream, known_providers


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.example.com", Upstream(True, "api.example.com", 443, "api.example.com", "")),
        (" HTTPS://API.Example.com:443/V1/\r\n", Upstream(True, "api.example.com", 443, "api.example.com", "/V1")),
        ("http://vllm:8000/v1", Upstream(False, "vllm", 8000, "vllm:8000", "/v1")),
        ("http://[::1]:8000", Upstream(False, "::1", 8000, "[::1]:8000", "")),
    ],
)
def test_a_url_is_read_as_people_write_it(url, expected):
    assert Upstream.parse(url) == expected
    assert Upstream.parse(expected.url) == expected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("api.example.com/secret", "expected a URL"),
        ("ftp://example.com/secret", "expected a URL"),
        ("https:///secret", "expected a URL"),
        ("https://me:secret@example.com", "cannot hold credentials"),
        ("https://example.com/v1?key=secret", "cannot hold credentials"),
        ("https://example.com/a secret", "percent-encoding"),
        ("https://example.com:secret", "port"),
        ("https://example.com:0", "port"),
        ("https://example.com:70000", "port"),
    ],
)
def test_a_wrong_url_is_explained_and_not_repeated(url, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        Upstream.parse(url)
    assert "secret" not in str(raised.value)


def test_every_known_provider_is_reached_over_tls_and_bedrock_in_the_users_region(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    providers = known_providers()
    assert all(provider.tls for provider in providers.values())
    assert providers["bedrock"].host == "bedrock-runtime.eu-west-3.amazonaws.com"
