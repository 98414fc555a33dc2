"""Who pays, from sources that Envoy has verified and from those that it has not."""

import base64
import hmac
import json
import ssl
import urllib.request

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gateway import CHAT_PATH, new_id, question, running_gateway
from tests.support.stack import eventually, http_manager
from tokenbrake.local.ext_proc import FILTER_NAME, http_filter, typed
from tokenbrake.local.processes import claim_port

SECRET = b"a secret that only Envoy and the issuer know"
PEER = "spiffe://cluster.local/ns/shop/sa/agent"


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwt(**claims):
    signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return {"x-jwt": f"{signed}.{encoded(hmac.digest(SECRET, signed.encode(), 'sha256'))}"}


def jwt_filter():
    keys = json.dumps({"keys": [{"kty": "oct", "alg": "HS256", "k": encoded(SECRET)}]})
    provider = {"local_jwks": {"inline_string": keys}, "from_headers": [{"name": "x-jwt"}], "payload_in_metadata": "p"}
    either = {"requires_any": {"requirements": [{"provider_name": "issuer"}, {"allow_missing": {}}]}}
    rules = [{"match": {"prefix": "/"}, "requires": either}]
    config = typed(
        "extensions.filters.http.jwt_authn.v3.JwtAuthentication", providers={"issuer": provider}, rules=rules
    )
    return {"name": "envoy.filters.http.jwt_authn", "typed_config": config}


def mutual_tls(authority):
    server = authority.issue_cert("127.0.0.1")
    chain, key, trusted = (
        {"inline_string": pem.bytes().decode()}
        for pem in (server.cert_chain_pems[0], server.private_key_pem, authority.cert_pem)
    )
    context = {"tls_certificates": [{"certificate_chain": chain, "private_key": key}]}
    context["validation_context"] = {"trusted_ca": trusted}
    config = typed("extensions.transport_sockets.tls.v3.DownstreamTlsContext", common_tls_context=context)
    return {"name": "tls", "typed_config": {**config, "require_client_certificate": True}}


@pytest.fixture(scope="module")
def verifying():
    authority, port = trustme.CA(), claim_port()

    def edit(config):
        filters = http_manager(config)["http_filters"]
        at = [each["name"] for each in filters].index(FILTER_NAME)
        filters[at : at + 1] = [jwt_filter(), http_filter()]
        plain = config["static_resources"]["listeners"][0]
        chain = {**plain["filter_chains"][0], "transport_socket": mutual_tls(authority)}
        address = {"socket_address": {"address": "127.0.0.1", "port_value": port}}
        config["static_resources"]["listeners"].append({"name": "mtls", "address": address, "filter_chains": [chain]})

    identity = {"user": [{"jwt_claim": "sub"}, {"header": "x-user-id"}], "team": {"jwt_claim": "org.team"}}
    with running_gateway({"identity": {**identity, "agent": {"mtls_peer": True}}}, edit_envoy=edit) as gateway:
        gateway.authority, gateway.tls_url = authority, f"https://127.0.0.1:{port}"
        yield gateway


def logged(gateway, session):
    return eventually(lambda: [line for line in gateway.stack.log() if line.get("session") == session])[0]


def test_a_verified_claim_cannot_be_overridden_by_a_header(verifying):
    session, forged = new_id(), {"x-user-id": "forged", "x-team-id": "forged"}
    verifying.post(question(), session, headers={**jwt(sub="u1", org={"team": 42}), **forged})
    assert (logged(verifying, session)["user"], logged(verifying, session)["team"]) == ("u1", "42")


def test_leaving_the_token_out_does_not_let_a_header_speak(verifying):
    session = new_id()
    verifying.post(question(), session, headers={"x-user-id": "forged", "x-agent-id": "forged"})
    assert (logged(verifying, session)["user"], logged(verifying, session)["agent"]) == ("", "")


def test_the_mtls_peer_names_the_caller(verifying):
    context, session = ssl.create_default_context(), new_id()
    verifying.authority.configure_trust(context)
    with client_certificate(verifying.authority).tempfile() as path:
        context.load_cert_chain(path)
    headers = {"x-session-id": session, "x-agent-id": "forged"}
    request = urllib.request.Request(verifying.tls_url + CHAT_PATH, json.dumps(question()).encode(), headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    opener.open(request).close()
    assert logged(verifying, session)["agent"] == PEER


def client_certificate(authority):
    """trustme cannot write a URI name."""
    issuer = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    key = ec.generate_private_key(ec.SECP256R1())
    builder = x509.CertificateBuilder(
        issuer.subject, x509.Name([]), key.public_key(), 1, issuer.not_valid_before_utc, issuer.not_valid_after_utc
    ).add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(PEER)]), critical=True)
    signed = builder.sign(serialization.load_pem_private_key(authority.private_key_pem.bytes(), None), hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.Blob(private + signed.public_bytes(pem))


def test_ids_belong_to_their_tenant(gateway):
    gateway.use_policy({"identity": {"tenant": {"header": "x-tenant"}}, "budgets": [{"scope": "user", "tokens": 100}]})
    gateway.answer_with(tokens=100)
    first, second = new_id(), new_id()
    replies = [
        gateway.post(question(), "s", headers={"x-tenant": tenant, "x-user-id": "u"})
        for tenant in (first, first, second)
    ]
    assert [reply.status for reply in replies] == [200, 429, 200]
    assert gateway.ledger(replies[2].headers["x-tokenbrake-session"])["calls"] == 1


def test_our_headers_do_not_reach_the_provider(gateway):
    ours = ["x-user-id", "x-team-id", "x-agent-id", "x-parent-agent-id", "x-agent-version", "x-tokenbrake-model"]
    gateway.post(question(), new_id(), headers=dict.fromkeys(ours, "value"))
    assert not {name.lower() for name in gateway.provider.calls[0].headers} & {*ours}


@pytest.mark.parametrize("name", ["a:b/{c} d%41*", "..", "会话"])
def test_any_text_is_only_an_id(gateway, name):
    reply = gateway.post(question(), name.encode())
    assert gateway.ledger(reply.headers["x-tokenbrake-session"])["calls"] == 1


def test_an_overlong_id_is_refused(gateway):
    reply = gateway.post(question(), "s" * 257)
    assert (reply.status, reply.headers["x-tokenbrake-reason"]) == (400, "id_too_long")
