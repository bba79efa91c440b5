import shutil

import pytest

from keepwarm._fingerprint.packages import distribution_named

SHOW = "import keepwarm, work; print(keepwarm.fingerprint(work.f))"


def install(project, name, version, source="", requires="", digest="a"):
    for old in project.folder.glob(f"site/{name}-*.dist-info"):
        shutil.rmtree(old)
    info = f"site/{name}-{version}.dist-info"
    project.write(f"site/{name}/__init__.py", source)
    project.write(f"{info}/METADATA", f"Name: {name}\nVersion: {version}\n{requires}\n")
    project.write(f"{info}/RECORD", f"{name}/__init__.py,sha256={digest},1\n")
    return info


def key(project, code=SHOW):
    return project.output("-c", code, PYTHONPATH="site")


@pytest.mark.parametrize(
    "work",
    [
        "import acme\ndef f(): return acme.step()",
        "from acme import step\ndef f(): return step()",
        "def f():\n import acme\n return acme.step()",
    ],
)
def test_an_installed_package_counts_by_version_record_and_requirements(project, work):
    project.write("work.py", work)
    acme = {"source": "def step(): pass", "requires": "Requires-Dist: Base>=1"}
    install(project, "base", "1.0")
    info = install(project, "acme", "1.0", **acme)
    keys = [key(project)]

    install(project, "unrelated", "1.0")
    with open(project.folder / info / "RECORD", "a") as record:
        record.write("../../bin/acme,sha256=b,1\nacme/__pycache__/x.pyc,,\n")
    assert key(project) == keys[0]

    for name, version, options in [
        ("acme", "2.0", acme),
        ("acme", "2.0", {**acme, "digest": "b"}),
        ("base", "2.0", {}),
    ]:
        install(project, name, version, **options)
        keys.append(key(project))
    assert len(set(keys)) == 4


def test_requirements_are_told_from_those_of_extras_however_they_are_spelled(project, monkeypatch):
    always = ["One.a(>=1)", "two_b [x] ~= 1.0 ; os_name != 'nt'", "three @ https://example.org/3"]
    of_extras = ["four; extra == 'a'", 'five>dev; extra=="b"', "absent; extra == 'a'"]
    for name in "one_a", "two_b", "three", "four", "five":
        install(project, name, "1.0")
    lines = "\r\n".join(f"Requires-Dist: {line}" for line in always + of_extras)
    install(project, "acme", "1.0", requires=lines)
    monkeypatch.syspath_prepend(project.folder / "site")
    acme = distribution_named("acme")
    assert [each.name for each in acme.requirements()] == ["one_a", "two_b", "three"]
    assert {each.name for each in acme.optional_requirements} == {"four", "five"}


def test_a_package_is_not_imported_just_to_look_at_it(project):
    install(project, "acme", "1.0", "print('imported')")
    project.write("work.py", "def f(): import acme")
    assert "imported" not in key(project)


def test_the_package_that_defines_the_function_counts_by_content(project):
    install(project, "work", "1.0", "def g(): return 1\ndef f(): return g()")
    before = key(project)
    project.edit("site/work/__init__.py", "return 1", "return 2")
    assert key(project) != before


def test_an_editable_install_counts_by_content(project):
    install(project, "other", "1.0")
    project.write("site/acme.egg-info/top_level.txt", "acme")
    project.write("site/acme/__init__.py", "def step(): return 1")
    project.write("work.py", "import acme\ndef f(): return acme.step()")
    before = key(project)
    project.edit("site/acme/__init__.py", "return 1", "return 2")
    assert key(project) != before


def test_a_module_named_like_a_standard_one_counts_by_content(project):
    project.write("wave.py", "def step(): return 1")
    project.write("work.py", "import wave\ndef f(): return wave.step()")
    before = key(project)
    project.edit("wave.py", "return 1", "return 2")
    assert key(project) != before


def test_what_an_installed_wrapper_holds_is_followed(project):
    install(project, "acme", "1.0", "def wrap(fn): return lambda: fn()")
    project.write("work.py", "import acme\ng = acme.wrap(lambda: 1)\ndef f(): return g()")
    before = key(project)
    project.edit("work.py", "lambda: 1", "lambda: 2")
    assert key(project) != before


def test_an_upgrade_under_a_running_process_is_refused(project):
    install(project, "acme", "1.0", "__version__ = '1.0'")
    project.write("work.py", "import acme\ndef f(): return acme.x")
    upgrade = "time.sleep(0.05); os.rename('site/acme-1.0.dist-info', 'site/acme-2.0.dist-info')"
    code = f"import keepwarm, os, time, work; {upgrade}; {SHOW}"
    assert "Restart Python" in project.run("-c", code, check=False, PYTHONPATH="site").stderr
