import os

import pytest

from keepwarm._remote import link, outbox, shared
from tests.remote.services import FolderStore, MinIO, RedisCluster, RedisServer


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Gives the one server of a kind that this process has, started at its first use."""
    started = {}

    def server_of(kind):
        if kind not in started:
            started[kind] = kind(tmp_path_factory.mktemp("server"))
        return started[kind]

    yield server_of
    for server in started.values():
        server.kill()


@pytest.fixture
def use(servers):
    """Sets this test's shared store: an empty one of the kind named."""

    def use(name):
        kinds = {"folder": FolderStore, "redis": RedisServer, "cluster": RedisCluster, "s3": MinIO}
        server = servers(kinds[name])
        for variable in [each for each in os.environ if each.upper().endswith("_PROXY")]:
            del os.environ[variable]
        for variable in [each for each in os.environ if each.startswith("AWS_")]:
            del os.environ[variable]
        os.environ.update(server.fresh_store())
        # Long, as other tests load the machine. Those of the timeout set their own.
        os.environ.update(KEEPWARM_SECRET="correct horse battery", KEEPWARM_REMOTE_TIMEOUT="60")
        return server

    yield use
    outbox.flush()
    for state in link._links, outbox._outboxes, shared._marked, shared._vetted:
        state.clear()


@pytest.fixture(params=["folder", "redis", "s3"])
def remote(request, use):
    return use(request.param)


@pytest.fixture(params=["redis", "s3"])
def server(request, use):
    return use(request.param)


@pytest.fixture
def machine(tmp_path_factory):
    """Gives the variables of a machine with an empty local store."""
    return lambda: {"KEEPWARM_DIR": tmp_path_factory.mktemp("machine")}
