import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.system import free_port, missing

try:
    import sqlalchemy as sa
except ModuleNotFoundError:
    collect_ignore_glob = ["test_*.py"]


def _server_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *map(str, debian)]))
    if initdb is None:
        missing("no PostgreSQL server is installed: initdb was not found")
    return Path(initdb).resolve().parent


@pytest.fixture(scope="session")
def postgresql_url():
    """A server of this process's own."""
    programs = _server_programs()
    try:
        import psycopg  # noqa: F401
    except ModuleNotFoundError:
        missing("psycopg is not installed")
    # Not under pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="keepwarm-postgresql-") as folder:
        identity = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **identity)
            log = Path(folder, "log")
            assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        port = free_port()
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c jit=off -c timezone=UTC"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield f"postgresql+psycopg://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def engine(request):
    url = "sqlite://" if request.param == "sqlite" else request.getfixturevalue("postgresql_url")
    engine = sa.create_engine(url)
    yield engine
    engine.dispose()


@pytest.fixture
def connection(engine):
    """A connection whose tables are gone after the test."""
    with engine.connect() as connection:
        yield connection
        connection.rollback()
        created = sa.MetaData()
        created.reflect(connection)
        created.drop_all(connection)
        connection.commit()
