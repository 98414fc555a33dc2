"""Redis moves under load."""

import pytest

from tests.faults.traffic import Traffic, await_store, events, metric
from tests.support.gateway import running_gateway
from tests.support.redis import MASTER_NAME, Cluster, Sentinel
from tests.support.stack import eventually
from tokenbrake.store.names import tenant_prefix

pytestmark = pytest.mark.full


def test_sentinel_replaces_a_dead_primary(tmp_path):
    with Sentinel(tmp_path) as store, running_gateway(redis_url=store.url, replicas=2) as gateway:
        primary, replica = store.nodes
        with Traffic(gateway) as traffic:
            store.sentinels[0].kill()
            primary.kill()
            eventually(lambda: replica.is_primary, seconds=60)
            await_store(gateway)
            traffic.go_on(100)

        traffic.assert_whole_and_billed()


def test_a_manual_failover_loses_nothing_that_the_old_primary_took(tmp_path):
    with Sentinel(tmp_path) as store, running_gateway(redis_url=store.url, replicas=2) as gateway:
        primary, replica = store.nodes
        with Traffic(gateway) as traffic:
            store.sentinels[0].run("SENTINEL", "FAILOVER", MASTER_NAME)
            eventually(lambda: replica.is_primary)
            eventually(lambda: not primary.is_primary, seconds=60)
            eventually(lambda: events(gateway, "store lost writes; sending recent settlements again"), seconds=60)
            await_store(gateway)
            traffic.go_on(100)

        traffic.assert_whole_and_billed()


def test_a_cluster_moves_the_tenants_slot_quickly_and_slowly(tmp_path):
    with Cluster(tmp_path) as cluster, running_gateway(redis_url=cluster.url, replicas=2) as gateway:

        def linger():
            eventually(lambda: metric(gateway, "outage_spend_usd"))
            traffic.go_on(50)

        with Traffic(gateway) as traffic:
            for midway in (lambda: None, linger, lambda: None):
                _, source = cluster.owner_of(tenant_prefix(""))
                cluster.move_slot(tenant_prefix(""), midway)
                await_store(gateway)
                traffic.go_on(50)
                assert cluster.owner_of(tenant_prefix(""))[1] is not source

        traffic.assert_whole_and_billed()
