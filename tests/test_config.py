import os

import pytest

import keepwarm
from keepwarm._config import settings


@pytest.mark.parametrize(
    ("text", "size"),
    [("500MB", 500 * 10**6), (" 2 GiB ", 2 << 30), ("2g", 2 << 30), ("1.5K", 1536), (4096, 4096)],
)
def test_sizes_as_people_type_them(text, size):
    keepwarm.configure(max_size=text)
    assert settings().max_size == size


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"mode": "fast"}, "mode is 'fast', but must be one of on, off, readonly"),
        ({"max_size": "-1g"}, "max_size is '-1g', but must be a size above zero"),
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
