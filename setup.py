import platform
import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

# All are optional: without a compiler the install goes on, and Python code stands in for each.
extensions = [
    Extension("keepwarm._native._dispatch", ["src/keepwarm/_native/_dispatch.c"], optional=True),
    Extension(
        "keepwarm._fingerprint._dict_watch",
        ["src/keepwarm/_fingerprint/_dict_watch.c"],
        optional=True,
    ),
]
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    extensions.clear()  # Both rely on the GIL, and importing either would turn it on.
if platform.machine() == "x86_64":
    cpuid = Extension("keepwarm._native._cpuid", ["src/keepwarm/_native/_cpuid.c"], optional=True)
    extensions.append(cpuid)
if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
    recorder = Extension(
        "keepwarm._observe._recorder",
        sorted(glob("src/keepwarm/_observe/recorder/*.c")),
        depends=["src/keepwarm/_observe/recorder/recorder.h"],
        libraries=["dl", "rt", "pthread"],
        # -O2 for the tail call in redirect.c. Without -fplt a hook could be bound to itself.
        extra_compile_args=["-O2", "-fplt", "-fvisibility=hidden"],
        extra_link_args=["-Wl,-z,now", "-Wl,-z,nodelete"],
        optional=True,
    )
    extensions.append(recorder)
setup(ext_modules=extensions)
