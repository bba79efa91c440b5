"""`export` and `import`."""

import os

import pytest

import keepwarm
from keepwarm._remote import seal
from keepwarm._store import Address, Record
from keepwarm._store.record import entry_for
from tests.programs import BACK_ENDS, BUILT, HIT, program, run
from tests.system import flip_a_bit


@pytest.fixture(autouse=True)
def secret(cache_dir):
    os.environ["KEEPWARM_SECRET"] = "correct horse battery"


@pytest.fixture
def bundle(tmp_path_factory):
    return tmp_path_factory.mktemp("bundles") / "warm cache.bundle"


@pytest.fixture
def elsewhere(tmp_path_factory):
    """Moves to an empty store, and gives the folder around it."""

    def move():
        os.environ["KEEPWARM_DIR"] = str((folder := tmp_path_factory.mktemp("deployed")) / "store")
        return folder

    return move


@pytest.mark.parametrize("backend", BACK_ENDS)
def test_a_deployment_proves_that_it_builds_nothing(project, command, bundle, elsewhere, backend):
    project.write("main.py", program(backend))
    assert run(project)[:2] == BUILT
    command("export", bundle, "compute")
    elsewhere()
    assert "CacheMissError" in project.run(check=False, KEEPWARM_MODE="require").stderr
    command("import", bundle)
    assert run(project, KEEPWARM_MODE="require", PATH="")[:2] == HIT


def test_cythons_utility_module_goes_with_a_function_that_needs_it(
    project, command, bundle, elsewhere, tmp_path
):
    text = program("cython", "import numpy as np").replace("compute(6)", "compute(np.full(1, 6))")
    project.write(
        "main.py", text.replace("compute(x)", "compute(x: np.ndarray)").replace("x *", "x[0] *")
    )
    shared = {"KEEPWARM_REMOTE": tmp_path / "shared", "KEEPWARM_REMOTE_TIMEOUT": 60}
    assert run(project, **shared)[:2] == BUILT
    assert command.json("export", bundle, "compute")["entries"] == 2
    elsewhere()
    assert run(project, **shared, KEEPWARM_MODE="require", PATH="")[:2] == HIT
    command("import", bundle)
    assert run(project, KEEPWARM_MODE="require", PATH="")[:2] == HIT


def test_export_chooses_by_function_and_age(pipeline, command, bundle, elsewhere):
    assert command.json("export", bundle, "--newer-than", "1h")["entries"] == 4
    assert command.json("export", bundle, "--function", "load")["entries"] == 1
    assert "nothing to export" in command("export", bundle, "--older-than", "1h", status=1)
    elsewhere()
    assert [command.json("import", bundle)["entries"] for _ in range(2)] == [1, 1]
    assert command.functions() == ["__main__.load"]


def test_export_overwrites_nothing_but_a_bundle(pipeline, command):
    script = pipeline.folder / "main.py"
    before = script.read_bytes()
    assert "is not a bundle" in command("export", script, status=1)
    assert script.read_bytes() == before


def test_export_leaves_a_damaged_entry_out(pipeline, command, bundle, cache_dir, elsewhere):
    data = next(cache_dir.rglob("*.entry"))
    data.chmod(0o644)
    data.write_bytes(flip_a_bit(data.read_bytes(), 0.99))
    assert "Left out a damaged entry" in command("export", bundle)
    elsewhere()
    assert command.json("import", bundle)["entries"] == 3


def test_a_bundle_with_any_change_is_refused_whole(pipeline, command, bundle, elsewhere):
    command("export", bundle)
    content, folder = bundle.read_bytes(), elsewhere()
    first, second = [at for at in range(len(content)) if content.startswith(b"+KWSEAL", at)][:2]
    changed = [flip_a_bit(content, step / 61) for step in range(61)]
    changed += [content[:length] for length in (0, 8, second, len(content) - 1)]
    changed += [content + b"\n", content[:first] + content[second:], flip_a_bit(content, 0.9999)]
    for each in changed:
        bundle.write_bytes(each)
        assert "cannot import" in command("import", bundle, status=1)
    assert not list(folder.iterdir())


def test_the_secret_must_match_and_going_without_is_explicit(pipeline, command, bundle):
    command("export", bundle)
    with keepwarm.configure(secret="another"):
        assert "fewer than 16 characters" in command("export", bundle, status=1)
        assert "signed with another secret" in command("import", bundle, status=1)
    with keepwarm.configure(secret=None):
        for name in "import", "export":
            assert "KEEPWARM_ALLOW_UNSIGNED" in command(name, bundle, status=1)
        with keepwarm.configure(allow_unsigned=True):
            assert "KEEPWARM_SECRET is not set" in command("import", bundle, status=1)
            command("export", bundle)
    assert "it is not signed" in command("import", bundle, status=1)
    keepwarm.configure(allow_unsigned=True)
    assert command.json("import", bundle)["entries"] == 4


@pytest.mark.parametrize(
    "change",
    [
        {"address": Address("../" * 10 + "xx", "0" * 64)},
        {"data": "../../../../outside"},
        {"sizes": [1 << 60]},
        {"sizes": "1"},
        {"record": Record("test", None, 0.0, 0.0, {}, {}, {})},
    ],
)
def test_a_signed_bundle_still_cannot_name_a_path_or_a_vast_size(
    command, bundle, elsewhere, change
):
    signer = seal.Signer(os.environ["KEEPWARM_SECRET"])
    record = Record("test", "f", 0.0, 0.0, {}, {}, {})

    def write(**change):
        entry = entry_for(Address("0" * 32, "0" * 64), record, [bytes(64)])._replace(**change)
        pieces = [bytes(piece) for piece in seal.seal(signer, entry, [bytes(64)])]
        whole = signer.mac(b"bundle", pieces[0][-32:]).digest()
        bundle.write_bytes(b"KWBUND01" + signer.id + b"+" + b"".join(pieces) + b"." + whole)

    write()
    command("import", bundle)
    write(**change)
    folder = elsewhere()
    assert "cannot import" in command("import", bundle, status=1)
    assert not list(folder.iterdir())


def test_a_bundle_that_the_store_has_no_room_for_is_refused(pipeline, command, bundle):
    command("export", bundle)
    keepwarm.configure(max_size="1 kB")
    assert "Raise KEEPWARM_MAX_SIZE" in command("import", bundle, status=1)


def test_bad_paths_are_named(pipeline, command, bundle):
    assert "No such file" in command("import", bundle, status=1)
    assert "there is no folder" in command("export", bundle / "x", status=1)
    assert "not a regular file" in command("export", os.devnull, status=1)


def test_a_pipe_is_refused_with_the_reason(project):
    piped = ["sh", "-c", 'echo | "$@"', "-"]
    done = project.run("-m", "keepwarm", "import", "/dev/stdin", within=piped, check=False)
    assert "cannot be a pipe" in done.stderr
