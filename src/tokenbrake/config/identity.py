"""Policy keys that say where each scope's id is read."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from tokenbrake.config.units import AnyCase, Section


class Source(Section):
    header: Annotated[str, AnyCase] | None = None
    """A request header."""
    body: str | None = None
    """A dotted path into the request body, such as `metadata.team`."""
    jwt_claim: str | None = None
    """A claim of the JWT that Envoy verified; dots reach into nested claims."""
    mtls_peer: bool = False
    """The URI SAN of the caller's certificate, such as its SPIFFE id."""
    trusted: bool = False
    """The operator's own proxy sets this header, so that clients cannot."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if sum(map(bool, (self.header, self.body, self.jwt_claim, self.mtls_peer))) != 1:
            raise ValueError("give exactly one of header, body, jwt_claim and mtls_peer")
        return self

    @property
    def verified(self) -> bool:
        return self.trusted or self.mtls_peer or self.jwt_claim is not None


def _listed(value: object) -> object:
    return [value] if isinstance(value, dict) else value


Sources = Annotated[tuple[Source, ...], BeforeValidator(_listed, json_schema_input_type=Source | list[Source])]


class Identity(Section):
    """The first source with a value wins. Once a scope has a verified source, its unverified ones are ignored."""

    session: Sources = ()
    """Tried before `x-session-id` and what known clients send."""
    user: Sources = ()
    """Tried before `x-user-id`."""
    team: Sources = ()
    """Tried before `x-team-id`."""
    agent: Sources = ()
    """Tried before `x-agent-id`."""
    api_key: Sources = ()
    """Tried before the provider's credential; only ever kept as a hash."""
    ip: Sources = ()
    """Tried before the address of Envoy's peer."""
    tenant: Sources = ()
    """Without a source there is one tenant."""

    def is_verified(self, scope: str) -> bool:
        sources: tuple[Source, ...] = getattr(self, scope)
        return any(source.verified for source in sources)
