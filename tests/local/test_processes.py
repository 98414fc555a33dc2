import socket

from tokenbrake.local.processes import LOOPBACK, claim_port, listens


def test_a_picked_port_is_not_picked_again_before_its_server_starts():
    ports = [claim_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    assert not listens((LOOPBACK, ports[0]))
    with socket.create_server((LOOPBACK, claim_port(ports[0]))):
        assert listens((LOOPBACK, ports[0]))
