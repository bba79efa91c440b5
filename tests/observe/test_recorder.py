"""The recorder itself, as it is installed and under the sanitizers."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import keepwarm

SOURCES = Path(__file__).parents[2] / "src/keepwarm/_observe/recorder"
LIBRARY = """
    #include <errno.h>
    #include <fcntl.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <sys/stat.h>
    #include <unistd.h>
    static void *look(void *first) {
        char name[32];
        struct stat found;
        for (long i = 0; i < 2000; i++) {
            snprintf(name, sizeof name, "missing-%ld", (long)first + i);
            stat(name, &found);
            if (errno != ENOENT) return "errno was lost";
        }
        return NULL;
    }
    static void on_signal(int number) {
        int saved = errno;
        access("from-a-signal", F_OK);
        errno = saved;
    }
    int look_in_threads(void) {
        pthread_t threads[4];
        void *fault;
        int faults = 0;
        signal(SIGUSR1, on_signal);
        for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, look, (void *)(i * 2000));
        for (int i = 0; i < 100; i++) pthread_kill(threads[i % 4], SIGUSR1);
        raise(SIGUSR1);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], &fault), faults += fault != NULL;
        return faults;
    }
    int errno_after_open(const char *path) {
        errno = EDOM;
        close(open(path, O_RDONLY));
        return errno;
    }
    void flood(const char *path) {
        for (int i = 0; i < 2000; i++) unlink(path);
    }
"""
EXERCISE = """
    import ctypes, errno, os, subprocess, sys, threading
    sys.path.insert(0, sys.argv[1])
    import _recorder as log

    def texts(): return [event[2] for event in log.drain()]

    log.stacks()
    assert log.start()
    log.set_owner(1)
    library = ctypes.CDLL("./library.so")  # It is loaded while the recorder runs.
    worker = threading.Thread(target=lambda: faults.append(library.look_in_threads()))
    faults, seen = [], set()
    worker.start()
    while worker.is_alive():
        seen.update(texts())
    seen.update(texts())
    assert faults == [0] and seen >= {"from-a-signal", *(f"missing-{n}" for n in range(8000))}

    assert library.errno_after_open(b"main.py") == errno.EDOM
    assert library.errno_after_open(b"no/such") == errno.EBADF
    if not (child := os.fork()):
        os.path.exists("from-a-fork")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    subprocess.run(["cat", "from-a-program"], stderr=subprocess.DEVNULL)
    assert {"from-a-fork", "from-a-program"} <= set(texts())
    if sys.argv[2] != "thread":  # dash crashes under ThreadSanitizer, recorder or no recorder.
        os.system("test -e 'from-a-shell'")
        assert "from-a-shell" in texts()

    assert not log.losses()
    if sys.argv[2] != "plain":  # Those are built with a small ring.
        library.flood(b"missing/" + b"x/" * 1500)
        assert log.losses() and len(log.drain()) > 500
        os.path.exists("after-the-flood")
        assert "after-the-flood" in texts()

    log.stop()
    log.drain()
    os.path.exists("while-idle")
    assert not texts()
"""


@pytest.mark.parametrize("sanitizer", ["plain", "address", "thread"])
def test_threads_signals_forks_and_errno(recorder, project, sanitizer):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    project.write("library.c", LIBRARY)
    project.write("main.py", EXERCISE)
    compiler, variables, within = ["gcc", "-shared", "-fPIC", "-O2"], {}, []
    folder = Path(keepwarm.__file__).with_name("_observe")
    if sanitizer != "plain":
        name = f"lib{sanitizer[0]}san.so"
        runtime = subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        if not os.path.isabs(runtime) and not os.environ.get("CI"):
            pytest.skip(f"needs {name}")
        compiler.append(f"-fsanitize={sanitizer}")
        folder, headers = project.folder, sysconfig.get_paths()["include"]
        build = [
            *compiler,
            "-fvisibility=hidden",
            "-DRING_SIZE=(1<<22)",
            "-I",
            headers,
            *SOURCES.glob("*.c"),
        ]
        subprocess.run([*build, "-o", folder / "_recorder.so"], check=True)
        variables = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_signal_unsafe=0"}
        # ThreadSanitizer needs a known layout of memory.
        within = ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={runtime}"]
    subprocess.run([*compiler, "library.c", "-o", "library.so"], cwd=project.folder, check=True)
    # Only the extension goes on the path, as its folder has modules with common names.
    (extension := project.folder / "extension").mkdir()
    for built in folder.glob("_recorder*.so"):
        shutil.copy(built, extension)
    process = project.start("main.py", extension, sanitizer, within=within, **variables)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 0 and "Sanitizer" not in errors, errors


def test_an_event_that_is_lost_stops_the_store(recorder, define, refusal):
    f = define("return importlib.util.find_spec('m' * 9000)", "import importlib.util")
    assert "than can be recorded" in refusal(f)


def test_a_hit_does_not_load_the_recorder(recorder, project):
    project.write("data.txt", "1")
    source = """
        import keepwarm, sys
        keepwarm.memoize(lambda: open("data.txt").read())()
        print("keepwarm._observe._recorder" in sys.modules)
    """
    project.write("main.py", source)
    assert [project.output(), project.output()] == ["True", "False"]


def test_without_the_recorder_a_native_reader_or_a_program_needs_accepting(project):
    pytest.importorskip("h5py")
    source = """
        import sys
        sys.modules["keepwarm._observe._recorder"] = None
        import h5py, keepwarm, numpy, subprocess
        def native(): return h5py.is_hdf5("data.txt")
        def program(): return subprocess.call("true")
        def python(): return numpy.loadtxt("DATA.TXT".lower())
        calls = [keepwarm.memoize(f, accept=sys.argv[1:]) for f in (native, program, python)]
        print(*(f.is_cached() for f in calls))
        [f() for f in calls]
    """
    project.write("main.py", source)
    project.write("data.txt", "1")
    errors = project.run().stderr
    assert 'accept="native"' in errors and 'accept="subprocess"' in errors
    accepting = "main.py", "native", "subprocess"
    assert project.output(*accepting) == "False False True"
    assert project.output(*accepting) == "True True True"
    project.write("data.txt", "2")
    assert project.output(*accepting) == "False True False"
