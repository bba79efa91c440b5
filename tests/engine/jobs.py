"""The smallest back end: it keeps bytes."""

from keepwarm._engine import Job, Payload
from keepwarm._fingerprint import Walk


class BytesJob(Job):
    backend = "test"
    name = "sample.compute"

    def __init__(self, value=b"value", **parts):
        self.value = value
        self.named_parts = parts
        self.builds = 0

    def parts(self):
        walk = Walk()
        for name, part in self.named_parts.items():
            walk.add(name.replace("_", " "), part)
        return walk.parts

    def build(self):
        self.builds += 1
        return self.value

    def dump(self, value):
        return Payload([value[:1], value[1:]])

    def load(self, segments):
        return b"".join(segments)
