"""Servers as people run them: in a cluster, short of memory, and with few rights."""

import random

import pytest

import keepwarm
from keepwarm._config import settings
from keepwarm._remote import leases, link, outbox
from keepwarm._remote.probe import examine
from keepwarm._store.record import CHUNK


def hits_elsewhere(machine, *sizes):
    zeros = keepwarm.memoize(lambda size: bytes(size))
    for _ in range(2):
        before = keepwarm.stats().hits
        with keepwarm.configure(dir=machine()["KEEPWARM_DIR"]):
            assert [zeros(size) for size in sizes] == [bytes(size) for size in sizes]
            outbox.flush()
    return keepwarm.stats().hits - before


def test_a_redis_cluster_shares_small_and_large_results(use, machine):
    use("cluster")
    assert not examine(settings()).fault
    assert hits_elsewhere(machine, 1, 2, 3 * CHUNK) == 3


def test_a_result_that_would_evict_the_others_stays_local(use, machine):
    redis = use("redis").client
    redis.config_set("maxmemory", "20mb", "maxmemory-policy", "allkeys-lru")
    try:
        assert examine(settings()) == ("", "results over 5 MiB stay local")
        with pytest.warns(keepwarm.KeepwarmWarning, match="larger than the 5 MiB"):
            assert hits_elsewhere(machine, 1, 2, 25 << 20) == 2
    finally:
        redis.config_set("maxmemory", "0", "maxmemory-policy", "noeviction")


def test_the_tail_of_an_evicted_draft_is_not_published(use):
    redis = use("redis")
    with link.link_for(settings()).using() as service, pytest.raises(OSError, match="evicted"):
        service.put("entries/a", [bytes(CHUNK), b"tail"], CHUNK, redis.client.flushall)
    assert not redis.names()


def test_a_request_is_tried_again_without_moving_the_programs_random_generator(use):
    from botocore.exceptions import ConnectionClosedError

    faults = [ConnectionClosedError(endpoint_url="")]

    def fail_once(**request):
        if faults:
            raise faults.pop()

    use("s3")
    with link.link_for(settings()).using() as service:
        service._client.meta.events.register("before-send.s3", fail_once)
        before = random.getstate()
        assert (service.names("entries"), faults) == ({}, [])
    assert random.getstate() == before


@pytest.mark.parametrize("status", [403, 429])
def test_a_lease_that_cannot_be_deleted_stops_no_upload(use, machine, monkeypatch, status):
    from botocore.exceptions import ClientError

    def refuse(**where):
        raise ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "DeleteObject")

    use("s3")
    with link.link_for(settings()).using() as service:
        monkeypatch.setattr(service._client, "delete_object", refuse)
    assert hits_elsewhere(machine, 1, 2, 3) == 3
    if status == 403:
        assert "no right to delete" in examine(settings()).caveat
        service.release(*leases.claim(service, "key", link.Pulse()))
        assert leases.claim(service, "key", link.Pulse())
