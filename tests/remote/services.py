"""Real servers on loopback, and a way to see and change what they hold behind keepwarm's back."""

import itertools
import os
import shutil
import socket
import subprocess
import time

from tests.system import free_port, missing

PASSWORD = "pa55-w0rd"
_numbers = itertools.count()


class Store:
    def entries(self):
        return sorted(name for name in self.names() if "/entries/" in name)


class FolderStore(Store):
    def __init__(self, folder):
        self.folder = folder

    def fresh_store(self):
        self.root = self.folder / f"team store {next(_numbers)}"
        return {"KEEPWARM_REMOTE": str(self.root)}

    def names(self):
        return [str(path) for path in self.root.rglob("*") if path.is_file()]

    def read(self, name):
        return (self.root / name).read_bytes()

    def write(self, name, content):
        (self.root / name).write_bytes(content)

    def kill(self):
        return


class Server(Store):
    def __init__(self, folder):
        self.path = shutil.which(self.program) or missing(f"{self.program} is not installed")
        self.folder, self.port, self.process = folder, free_port(), None

    def start(self):
        if self.process and self.process.poll() is None:
            return
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [self.path, *self.arguments()],
                env={"HOME": str(self.folder), **self.variables},
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 120
        while not self.is_ready():
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            assert is_starting, (self.folder / "log").read_text()
            time.sleep(0.05)

    def is_ready(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=30) as connection:
                connection.sendall(self.greeting)
                return self.answer in connection.recv(100)
        except OSError:
            return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class RedisServer(Server):
    program, variables = "redis-server", {}
    greeting, answer = f"AUTH {PASSWORD}\r\n".encode(), b"+OK"

    def arguments(self):
        return [
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--save",
            "",
            "--requirepass",
            PASSWORD,
        ]

    def fresh_store(self):
        import redis

        self.start()
        url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/1"
        self.client = redis.Redis.from_url(url)
        self.client.flushall()
        return {"KEEPWARM_REMOTE": url}

    def names(self):
        return [name.decode() for name in self.client.scan_iter(_type="string")]

    def read(self, name):
        return self.client.get(name)

    def write(self, name, content):
        self.client.set(name, content)


class RedisCluster(RedisServer):
    """One node with every slot, which refuses commands that span slots as any cluster does."""

    def arguments(self):
        cluster = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
        return [*super().arguments(), *cluster, "--cluster-announce-ip", "127.0.0.1"]

    def fresh_store(self):
        import redis

        self.start()
        url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(url)
        self.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        while self.client.execute_command("CLUSTER INFO")["cluster_state"] != "ok":
            time.sleep(0.1)
        return {"KEEPWARM_REMOTE": url}


class MinIO(Server):
    program = "minio"
    variables = {  # noqa: RUF012
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    greeting, answer = b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n", b" 200 "

    def arguments(self):
        return ["server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]

    def fresh_store(self):
        import boto3

        self.start()
        self.bucket = f"bucket-{next(_numbers)}"
        variables = {
            "KEEPWARM_REMOTE": f"s3://{self.bucket}/team/cache",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        os.environ.update(variables)
        self.client = boto3.session.Session().client("s3")
        self.client.create_bucket(Bucket=self.bucket)
        return variables

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [each["Key"] for page in pages for each in page.get("Contents", ())]

    def read(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=name)["Body"].read()

    def write(self, name, content):
        self.client.put_object(Bucket=self.bucket, Key=name, Body=content)
