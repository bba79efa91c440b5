"""Object files from LLVM are loaded without it, or else refused."""

import ctypes
import os
import random
import sys

import pytest

from keepwarm._native import elf, image
from keepwarm._native.processor import is_x86_64

binding = pytest.importorskip("llvmlite.binding")
pytestmark = pytest.mark.skipif(sys.platform != "linux" or not is_x86_64(), reason="Linux x86-64")

PROGRAM = """
@table = internal constant [3 x i64] [i64 10, i64 20, i64 30]
@start = global i64 5, align 256
@zeroed = internal global i64 0
@counter = common global i64 0
declare i64 @labs(i64)

define internal i64 @look_up(i64 %i) noinline {
  %at = getelementptr [3 x i64], [3 x i64]* @table, i64 0, i64 %i
  %found = load i64, i64* %at
  ret i64 %found
}

define i64 @step(i64 %i) {
  %index = call i64 @labs(i64 %i) nobuiltin
  %found = call i64 @look_up(i64 %index)
  %first = load volatile i64, i64* @start
  %zero = load volatile i64, i64* @zeroed
  %count = atomicrmw add i64* @counter, i64 1 monotonic
  %a = add i64 %found, %first
  %b = add i64 %a, %zero
  %sum = add i64 %b, %count
  ret i64 %sum
}
"""
LABS = {"labs": ctypes.cast(ctypes.CDLL(None).labs, ctypes.c_void_p).value}


def compiled(text=PROGRAM, **options):
    if binding.llvm_version_info[0] < 20:
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    options = {"reloc": "static", "codemodel": "large", "jit": True} | options
    machine = binding.Target.from_default_triple().create_target_machine(**options)
    return machine.emit_object(binding.parse_assembly(text))


def loaded(code):
    addresses = image.load(code, elf.layout_of(code), LABS)
    return addresses, ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(addresses["step"])


def test_code_finds_its_constants_its_variables_and_the_process():
    addresses, step = loaded(compiled())
    assert [step(-2), step(1), step(0)] == [35, 26, 17]
    assert (set(addresses), addresses["start"] % 256) == ({"step", "start", "counter"}, 0)
    assert loaded(compiled())[1](0) == 15  # Each copy has variables of its own.


def test_no_page_is_both_writable_and_executable():
    addresses, _ = loaded(compiled())
    with open("/proc/self/maps") as maps:
        rows = [(*(int(n, 16) for n in row.split()[0].split("-")), row.split()[1]) for row in maps]
    access = {name: how for name, at in addresses.items() for a, b, how in rows if a <= at < b}
    assert access == {"step": "r-xp", "start": "rw-p", "counter": "rw-p"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_has_variables_of_its_own():
    _, step = loaded(compiled())
    if not (child := os.fork()):
        os._exit(step(0))
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), step(0)) == (15, 15)


@pytest.mark.parametrize("provided", [{}, {"labs": 0}])
def test_a_symbol_that_nothing_supplies_loads_nothing(provided):
    code = compiled()
    assert image.load(code, elf.layout_of(code), provided) is None


CONSTRUCTOR = """
define void @prepare() { ret void }
@llvm.global_ctors = appending global [1 x { i32, void ()*, i8* }]
    [{ i32, void ()*, i8* } { i32 1, void ()* @prepare, i8* null }]
"""
CHOSEN_AT_LOAD = """
define void ()* @choose() { ret void ()* null }
@chosen = ifunc void (), void ()* ()* @choose
"""


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ("", {"codemodel": "small"}, "relocation of type"),
        ("", {"reloc": "pic"}, "relocation of type"),
        ("@mine = thread_local global i64 1", {}, "section .tdata"),
        ('@apart = global i64 1, section "odd"', {}, "section odd"),
        ("@wide = global i64 1, align 8192", {}, "aligned"),
        ("@huge = common global [4000000000 x i8] zeroinitializer", {}, "too large"),
        (CONSTRUCTOR, {}, "section .*(ctors|init_array)"),
        (CHOSEN_AT_LOAD, {}, "special kind of symbol"),
    ],
    ids=range(8),
)
def test_what_is_not_known_is_refused(more, options, cause):
    with pytest.raises(elf.UnsupportedObjectError, match=cause):
        elf.layout_of(compiled(PROGRAM + more, **options))


@pytest.mark.parametrize(
    ("at", "content"),
    [(0, b"\xcf\xfa\xed\xfe"), (4, b"\1"), (5, b"\2"), (16, b"\3"), (18, b"\xb7")],
    ids=["Mach-O", "32 bits", "big-endian", "shared", "ARM"],
)
def test_a_file_for_another_platform_is_refused(at, content):
    code = compiled()
    with pytest.raises(elf.UnsupportedObjectError, match="x86-64"):
        elf.layout_of(code[:at] + content + code[at + len(content) :])


def test_a_spoilt_file_is_refused_or_stays_within_its_image():
    code, chance, refused = compiled(), random.Random(0), 0
    for _ in range(2000):
        is_cut = chance.random() < 0.1
        spoilt = bytearray(code[: chance.randrange(1, len(code)) if is_cut else None])
        spoilt[chance.randrange(len(spoilt))] = chance.randrange(256)
        try:
            (*_, size), copies, references, _ = elf.layout_of(bytes(spoilt))
        except elf.UnsupportedObjectError:
            refused += 1
            continue
        assert all(to + n <= size and source + n <= len(spoilt) for to, source, n in copies)
        assert all(place + 8 <= size for places in references.values() for place, _ in places)
    assert 200 < refused < 1800
