import os
from pathlib import Path

import platformdirs
import pytest

import keepwarm
from keepwarm._config import _default_folder, settings


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("500MB", 500 * 10**6),
        (" 2 GiB ", 2 << 30),
        ("2g", 2 << 30),
        ("1.5K", 1536),
        ("50b", 50),
        (1e9, 10**9),
    ],
)
def test_sizes_as_people_type_them(text, size):
    keepwarm.configure(max_size=text)
    assert settings().max_size == size


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"mode": "fast"}, "mode is 'fast', but must be one of on, off, readonly"),
        ({"max_size": "-1g"}, "max_size is '-1g', but must be a size above zero"),
        ({"max_size": 50}, "must be a size with its unit, such as 50GB"),
        ({"max_size": "big"}, "such as 500MB"),
        ({"folder": "x"}, "no setting 'folder'; choose from dir, max_size"),
    ],
)
def test_a_bad_setting_is_named_with_the_choices_and_changes_nothing(setting, message):
    before = settings()
    with pytest.raises(keepwarm.SettingError, match=message):
        keepwarm.configure(strict=True, **setting)
    assert settings() == before


def test_a_bad_variable_is_named():
    os.environ["KEEPWARM_STRICT"] = "maybe"
    with pytest.raises(keepwarm.SettingError, match="KEEPWARM_STRICT is 'maybe'"):
        settings()


def test_a_with_block_restores_and_none_gives_the_default():
    os.environ["KEEPWARM_MODE"] = " ReadOnly "
    with keepwarm.configure(mode=None, strict="YES"):
        assert (settings().mode, settings().strict) == ("on", True)
    assert (settings().mode, settings().strict) == ("readonly", False)


def test_child_processes_share_the_settings(project, tmp_path):
    os.environ["HOME"] = str(tmp_path)
    keepwarm.configure(dir="~/my cache")
    code = "from keepwarm._config import settings; print(settings().dir)"
    assert project.output("-c", code) == str(tmp_path / "my cache")


def test_importing_keepwarm_stays_light(project):
    heavy = {
        "cloudpickle",
        "dataclasses",
        "filelock",
        "inspect",
        "logging",
        "numpy",
        "platformdirs",
    }
    assert not heavy & set(
        project.output("-c", "import keepwarm, sys; print(*sys.modules)").split()
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" S3://bucket/Team/ ", "s3://bucket/Team"),
        ("Redis://:p%40ss@host:6380/2", "redis://:p%40ss@host:6380/2"),
        ("file:///mnt/team%20cache", "/mnt/team cache"),
        ("~/team", os.path.expanduser("~/team")),
    ],
)
def test_shared_stores_as_people_type_them(typed, meant):
    keepwarm.configure(remote=typed)
    assert settings().remote == meant


@pytest.mark.parametrize(
    "typed",
    [
        "gs://bucket",
        "s3://",
        "s3://key:hunter2@bucket",
        "redis://:hunter2/x@host",
        "redis://u:1/hunter2@h",
        "redis:/:hunter2@host",
        Path("s3://bucket"),
        "localhost:6379",
        "Off",
        False,
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(typed):
    with pytest.raises(keepwarm.SettingError, match="remote must be a folder, s3://") as caught:
        keepwarm.configure(remote=typed)
    assert "hunter2" not in str(caught.value)


def test_the_settings_do_not_show_secrets():
    keepwarm.configure(secret="hunter2", remote="redis://:hunter2@host")
    assert "hunter2" not in repr(settings())


@pytest.mark.parametrize("name", ["KEEPWARM_CACHE_DIR", "keepwarm_mode"])
def test_an_unknown_variable_is_named_with_the_choices(name):
    os.environ[name] = "off"
    with pytest.warns(keepwarm.KeepwarmWarning, match=f"'{name}' is ignored.* KEEPWARM_DIR, "):
        assert settings().mode == "on"


def test_what_kubernetes_sets_for_a_service_is_no_mistake():
    os.environ.update(KEEPWARM_REDIS_SERVICE_HOST="10.0.0.1", KEEPWARM_REDIS_PORT_6379_TCP="tcp")
    assert settings().mode == "on"


def test_a_secret_is_taken_as_it_is_or_refused():
    keepwarm.configure(secret=b"hunter2")
    for other in object(), b"hunter\0":
        with pytest.raises(keepwarm.SettingError, match="secret must"):
            keepwarm.configure(mode="off", secret=other)
    assert (settings().secret, settings().mode) == ("hunter2", "on")


@pytest.mark.parametrize("quote", ["'", '"'])
def test_quotes_that_an_env_file_left_are_taken_off(quote):
    given = {"dir": "/a b", "remote": "s3://b/p", "mode": "off", "secret": "it's", "log": ""}
    os.environ.update({f"KEEPWARM_{k.upper()}": f"{quote}{v}{quote}\r" for k, v in given.items()})
    assert {name: getattr(settings(), name) for name in given} == given | {"log": "off"}
    os.environ["KEEPWARM_REMOTE"] = f"{quote}/team"
    with pytest.raises(keepwarm.SettingError, match="stray quote"):
        settings()


def test_a_secret_lasts_for_its_block_and_stays_out_of_the_environment():
    os.environ["KEEPWARM_SECRET"] = "outer"
    with keepwarm.configure(secret="hunter2"):
        with keepwarm.configure(secret="hunter3"):
            assert settings().secret == "hunter3"
            assert "hunter" not in repr(os.environ)
        assert settings().secret == "hunter2"
    assert settings().secret == "outer"


def test_a_relative_folder_stays_put_when_another_setting_changes(tmp_path, monkeypatch):
    os.environ["KEEPWARM_DIR"] = tmp_path.name
    first = settings().dir
    monkeypatch.chdir(tmp_path)
    keepwarm.configure(mode="refresh")
    assert settings().dir == first


@pytest.mark.parametrize("cache", ["", "/var/cache", "relative"])
@pytest.mark.parametrize("home", ["/home/ada", ""])
def test_the_default_store_is_in_the_users_cache_folder(cache, home):
    os.environ.update(XDG_CACHE_HOME=cache, HOME=home)
    usual = platformdirs.user_cache_dir("keepwarm", appauthor=False)
    assert _default_folder() == (usual if os.path.isabs(usual) else "")


@pytest.mark.parametrize(("typed", "level"), [("Portable", "baseline"), ("X86_64_V3", "x86-64-v3")])
def test_a_cpu_level_may_be_spelled_as_other_tools_do(typed, level):
    keepwarm.configure(cpu=typed)
    assert settings().cpu == level
