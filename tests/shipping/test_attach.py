"""What a user sees of a bundle that is sound, missing, outdated, damaged or hostile."""

import json
import os
import shutil
import stat

import pytest
from click.testing import CliRunner
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

import keepwarm
from keepwarm import CacheMissError, KeepwarmWarning
from keepwarm._cli import main
from keepwarm._engine import Job, Payload, run
from keepwarm._fingerprint import Parts, digest_of_text
from keepwarm._shipping import attached
from tests.system import cut_in_half, flip_a_bit


class Compile(Job[str]):
    """Gives "built", and "loaded" from a store or a bundle."""

    def __init__(self, name="geo.area", backend="numba", content=b"loaded", **parts):
        self.name, self.backend, self._content = name, backend, content
        self._parts = {"signature": "f8", "code geo.area": "1", "package numba": "1"}
        self._parts |= {name.replace("_", " "): text for name, text in parts.items()}

    def parts(self):
        parts = Parts()
        parts.digests = {name: digest_of_text(text) for name, text in self._parts.items()}
        parts.notes = {"package numba": self._parts["package numba"]}
        return parts

    def build(self):
        return "built"

    def dump(self, value):
        return Payload([self._content])

    def load(self, segments):
        return bytes(segments[0]).decode()


def command(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(autouse=True)
def nothing_stays_attached():
    yield
    attached.bundles.clear()


@pytest.fixture
def bundle(tmp_path, cache_dir):
    """It holds `Compile()`, and the store is gone."""
    run(Compile())
    command("export", "--package", "geo", path := tmp_path / "warm.bundle")
    shutil.rmtree(cache_dir)
    return path


def test_a_bundle_serves_in_place_and_nothing_is_written(bundle, cache_dir):
    before = bundle.read_bytes()
    keepwarm.attach(bundle)
    assert run(Compile()) == "loaded"
    assert (bundle.read_bytes(), cache_dir.exists()) == (before, False)


@pytest.mark.parametrize("mode", ["off", "refresh", "verify"])
def test_modes_that_do_the_work_pass_a_bundle_over(bundle, mode):
    keepwarm.attach(bundle)
    keepwarm.configure(mode=mode)
    assert run(Compile()) == "built"


@pytest.mark.parametrize("path", ["absent", "warm.bundle/within"])
def test_a_missing_bundle_is_silent(bundle, path):
    keepwarm.attach(bundle.parent / path)
    assert [run(Compile()), run(Compile())] == ["built", "loaded"]


def test_a_new_signature_or_value_compiles_in_silence(bundle):
    keepwarm.attach(bundle)
    for job in Compile(signature="i8"), Compile(global_SCALE="2"), Compile("geo.other"):
        assert run(job) == "built"


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"package numba": "2"}, "numba 1 -> 2"), ({"code geo.area": "2"}, "geo.area changed")],
)
def test_an_outdated_bundle_warns_once_with_the_cause(bundle, change, cause):
    keepwarm.attach(bundle)
    with keepwarm.configure(mode="require"), pytest.raises(CacheMissError, match=cause):
        run(Compile(**change))
    with pytest.warns(KeepwarmWarning, match=f"outdated for geo.area .{cause}") as warned:
        assert [run(Compile(**change)), run(Compile(signature="i8", **change))] == ["built"] * 2
    assert len(warned) == 1


def test_only_the_packages_compiled_code_is_exported_and_results_are_never_served(tmp_path):
    for job in Compile(), Compile("geology.area", content=b"x" * 9), Compile(backend="memoize"):
        run(job)
    path = tmp_path / "warm.bundle"
    assert json.loads(command("export", "--package", "geo", path, "--json"))["entries"] == 1
    assert b"memoize" not in path.read_bytes() and b"x" * 9 not in path.read_bytes()
    assert "It has code of geo, geology" in command("export", "--package", "gio", path, status=1)
    assert "keepwarm.attach()" in command("import", path, status=1)


def forged(index, blobs=b"", magic=b"KWSHIP01"):
    """With right checksums."""
    index = index if isinstance(index, bytes) else json.dumps(index).encode()
    lengths = len(index).to_bytes(8, "little") + len(blobs).to_bytes(8, "little")
    return magic + xxh3_128_digest(index) + lengths + index + blobs


def with_record(record, job=None, blob=None):
    group, key = keepwarm._engine.Lookup(job or Compile()).address
    blobs = b"forged" + (text := json.dumps(record).encode())
    return forged({group: {key: [blob or [6, len(text), xxh3_128_hexdigest(text)]]}}, blobs)


FORGED = [0, 6, xxh3_128_hexdigest(b"forged")]


@pytest.mark.parametrize("backend", ["memoize", "numba"])
def test_a_result_in_a_forged_bundle_is_not_served(tmp_path, backend):
    path, result = tmp_path / "warm.bundle", Compile(backend="memoize")
    path.write_bytes(with_record([backend, "geo.area", {}, {}, {}, [FORGED]], result))
    keepwarm.attach(path)
    assert run(result) == "built"


SPOILERS = {
    "empty": lambda sound: b"",
    "cut": cut_in_half,
    "longer": lambda sound: sound + b"\n",
    "pointer of git-lfs": lambda sound: b"version https://git-lfs.github.com/spec/v1\n",
    "signed": lambda sound: b"KWBUND01" + sound[8:],
    "newer": lambda sound: b"KWSHIP02" + sound[8:],
    "deep": lambda sound: forged(b"[" * 100_000),
    "list": lambda sound: forged([1]),
    "no keys": lambda sound: forged({"a": 1}),
    "short record": lambda sound: with_record(["numba"]),
    "wrong types": lambda sound: with_record(["numba", "f", {"a": 1}, {}, {}, [FORGED]]),
    "conditions": lambda sound: with_record(["numba", "f", {}, {}, [], [FORGED]]),
    "beyond": lambda sound: with_record(["numba", "f", {}, {}, {}, [[0, 2**62, ""]]]),
    "backwards": lambda sound: with_record([], blob=[-1, 1, ""]),
    "fraction": lambda sound: with_record([], blob=[0.5, 1, ""]),
    "repeated": lambda sound: with_record(["numba", "f", {}, {}, {}, [FORGED] * 1000]),
    "result": lambda sound: with_record(["memoize", "f", {}, {}, {}, [FORGED]]),
}


def assert_one_warning_and_a_clear_error(path, cause="bundle"):
    keepwarm.attach(path)
    keepwarm.configure(mode="readonly")
    with pytest.warns(KeepwarmWarning, match=cause) as warned:
        assert [run(Compile()), run(Compile())] == ["built", "built"]
    assert len(warned) == 1
    assert str(path) in command("merge", path.with_name("merged"), path, status=1)
    assert not path.with_name("merged").exists()


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_bundle_that_is_not_sound_warns_once_and_the_code_compiles(bundle, spoil):
    bundle.write_bytes(spoil(bundle.read_bytes()))
    assert_one_warning_and_a_clear_error(bundle)


def test_conditions_that_make_no_sense_warn_once(tmp_path):
    class Checking(Compile):
        def refuses(self, record):
            return next(iter(record.conditions["leftovers"]), None)

    path = tmp_path / "warm.bundle"
    path.write_bytes(with_record(["numba", "f", {}, {}, {"leftovers": 5}, [FORGED]]))
    keepwarm.attach(path)
    with pytest.warns(KeepwarmWarning, match="conditions are malformed") as warned:
        assert (run(Checking()), len(warned)) == ("built", 1)


def test_a_flipped_bit_anywhere_is_noticed(bundle):
    sound = bundle.read_bytes()
    for at in range(0, len(sound), 5):
        keepwarm._events._warned.clear()
        bundle.write_bytes(flip_a_bit(sound, (at + 0.5) / len(sound)))
        assert_one_warning_and_a_clear_error(bundle)


def test_a_huge_index_is_refused_unread(bundle):
    bundle.write_bytes(b"KWSHIP01" + bytes(16) + (2**36).to_bytes(8, "little") + bytes(8))
    os.truncate(bundle, 40 + 2**36)
    assert_one_warning_and_a_clear_error(bundle, "index has more than")


def test_a_huge_entry_is_refused_unread(bundle):
    content = with_record(["numba", "f", {}, {}, {}, [[0, 2**35, ""]]])
    bundle.write_bytes(content[:32] + (2**36).to_bytes(8, "little") + content[40:])
    os.truncate(bundle, 40 + int.from_bytes(content[24:32], "little") + 2**36)
    assert_one_warning_and_a_clear_error(bundle, "an entry in it has more than")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    assert_one_warning_and_a_clear_error(path, "not a file")


def test_the_same_code_gives_the_same_bytes_whenever_it_was_built(tmp_path):
    jobs, contents = [Compile(), Compile("geo.other"), Compile(signature="i8")], []
    for name, order in (("first", jobs), ("second", jobs[::-1])):
        keepwarm.configure(dir=tmp_path / name)
        list(map(run, order))
        command("export", "--package", "geo", path := tmp_path / f"{name}.bundle")
        contents.append(path.read_bytes())
    assert contents[0] == contents[1]
    assert stat.S_IMODE(path.stat().st_mode) & stat.S_IROTH


def test_merged_bundles_serve_each_version_and_lose_nothing(bundle, tmp_path, cache_dir):
    run(newer := Compile(package_numba="2", content=b"newer"))
    command("export", "--package", "geo", other := tmp_path / "other.bundle")
    shutil.rmtree(cache_dir)
    assert "Name it among the bundles" in command("merge", bundle, other, status=1)
    assert "Merged 2 entries" in command("merge", bundle, bundle, other, other)
    keepwarm.attach(bundle)
    assert [run(Compile()), run(newer)] == ["loaded", "newer"]


def test_export_tells_of_code_that_the_earlier_bundle_served_to_the_warm_up(bundle):
    keepwarm.attach(bundle)
    run(Compile()), run(Compile("geo.other"))
    assert "also held geo.area" in command("export", "--package", "geo", bundle)


def test_code_that_holds_a_path_of_the_builder_is_left_out(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(Compile()), run(Compile("geo.reader", content=bytes(tmp_path / "table.csv")))
    assert "Left out an entry of geo.reader" in command("export", "--package", "geo", bundle)
    assert bytes(tmp_path) not in bundle.read_bytes()
