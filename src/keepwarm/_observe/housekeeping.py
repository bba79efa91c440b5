"""What Python, libraries and tools do for themselves, on which no result depends.

These lists are the only places where a read is left out.
"""

from __future__ import annotations

import os
import sys


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Installed code counts by its version. The rest is the machine's and not the data's.
FOLDERS = (
    *("/proc/", "/sys/", "/dev/", "/run/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"),
    *(
        "/usr/share/zoneinfo/",
        "/usr/share/locale/",
        "/usr/share/fonts/",
        "/etc/ld.so.",
        "/etc/ssl/",
    ),
    *("/etc/fonts/", "/etc/OpenCL/", "/dev/shm/sem.", "/dev/shm/__KMP_"),
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(sys.prefix, "lib", "python"),
    *(os.path.join(os.path.expanduser(each), "") for each in ("~/.cache/matplotlib", "~/.nv")),
)
DATA_AMONG_THEM = ("/dev/shm/", "/run/media/", "/run/secrets/", "/run/user/")
INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
BYTECODE = f"{os.sep}__pycache__"
OF_POOLS = f"{os.sep}pymp-"

# These read source files to show them.
TOOLS = words(
    "IPython _pydevd_bundle _pytest bdb coverage debugpy ipykernel jax keepwarm numba pdb pydevd "
    "pydevd_file_utils torch traceback warnings _py_warnings"
)

# Module, class and function. All that happens under them is left out.
FUNCTIONS = (
    ("ctypes.util", "", "find_library"),
    ("importlib.metadata", "FastPath", "search"),
    ("importlib_metadata", "FastPath", "search"),
    ("jax._src.compiler", "", "compile_or_get_cached"),
    ("joblib.externals.loky.backend.context", "", "_count_physical_cores"),
    ("joblib.externals.loky.backend.resource_tracker", "", "spawnv_passfds"),
    ("joblib.externals.loky.backend.utils", "", "_kill_process_tree_without_psutil"),
    ("joblib._memmapping_reducer", "TemporaryResourcesManager", "_clean_temporary_resources"),
    ("joblib._memmapping_reducer", "", "_get_temp_dir"),
    ("logging", "FileHandler", "_open"),
    ("logging", "Logger", "handle"),
    ("matplotlib.font_manager", "FontManager", "__init__"),
    ("multiprocessing.popen_forkserver", "Popen", "poll"),
    ("multiprocessing.util", "", "get_temp_dir"),
    ("multiprocessing.util", "", "spawnv_passfds"),
    ("numba.core.caching", "Cache", "load_overload"),
    ("numba.core.caching", "Cache", "save_overload"),
    ("numba.core.annotations.type_annotations", "SourceLines", "__init__"),
    ("numba.core.ir", "Loc", "get_lines"),
    ("numba.core.ir", "Loc", "strformat"),
    ("platform", "", "_syscmd_file"),
    ("platform", "_Processor", "from_subprocess"),
    ("tempfile", "", "_get_default_tempdir"),
    ("threadpoolctl", "ThreadpoolController", "__init__"),
    ("warnings", "", "_showwarnmsg"),
)

# They say where and how fast work is done, or belong to a login or a batch job. They count only
# where the user's code or command names them.
_VARIABLES = words(
    "COLORTERM COLUMNS DISPLAY FORCE_COLOR HOSTNAME LINES LS_COLORS MAIL NO_COLOR PS1 STY TEMP "
    "TMP TMPDIR WAYLAND_DISPLAY WINDOWID XAUTHORITY CUDA_VISIBLE_DEVICES"
)
_PREFIXES = (
    *("COVERAGE_", "DBUS_", "GNOME_", "ITERM_", "JOBLIB_", "JPY_", "KMP_", "KONSOLE_", "LOKY_"),
    *("LSB_", "OMP_", "PBS_", "PYDEVD_", "PYTEST_", "SLURM", "SSH_", "TERM", "TMUX", "TQDM_"),
    *("TORCHINDUCTOR_CACHE", "VSCODE_", "XDG_RUNTIME", "XDG_SESSION"),
)
# A shell sets these anew all the time.
_VOLATILE = ("_", "OLDPWD", "PWD", "SHLVL", "PYTEST_CURRENT_TEST")


def is_volatile(variable: str) -> bool:
    return variable in _VOLATILE or variable.startswith("KEEPWARM_")


def is_housekeeping(variable: str) -> bool:
    return (
        variable in _VARIABLES
        or variable.startswith(_PREFIXES)
        or variable.endswith("_THREADS")
        or is_volatile(variable)
    )


def is_own_socket(name: str) -> bool:
    """Whether a local socket is a process pool's, a display's or the system log's."""
    return any(part in name for part in (OF_POOLS, "@listener-", "/dev/log", ".X11-unix", "nvidia"))


# They read the clock to time themselves or to stamp files.
PROGRAMS_THAT_TIME_THEMSELVES = words(
    "as bash bzip2 cc1 cc1plus collect2 cp dash dd ffmpeg ffprobe g++ gcc git gzip ld ld.bfd ls "
    "make pigz sort tar touch unzip xz zip zsh zstd"
)
# They ask for whole seconds as they start.
INTERPRETERS = ("python", "perl", "awk", "gawk", "mawk")
