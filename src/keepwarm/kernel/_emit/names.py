"""Legal C names that stay as close to the user's as they can."""

from __future__ import annotations

import re
import unicodedata

from keepwarm.kernel._emit import helpers

_KEYWORDS = """
    alignas alignof asm auto bool break case char complex const constexpr continue default do
    double else enum extern false float for goto if imaginary inline int long nullptr register
    restrict return short signed sizeof static static_assert struct switch thread_local true
    typedef typeof union unsigned void volatile while
    catch class delete friend mutable namespace new operator private protected public template
    this throw try typename using virtual explicit export xor compl bitand bitor
    constant generic global half kernel local pipe quad read_only read_write uniform write_only
    uchar ushort uint ulong vec_step
"""
_MACROS = "I errno stdin stdout stderr linux unix i386 math_errhandling sched_priority"
# What emitted code calls, so that no local may hide it.
_CALLED = "barrier printf isnan isinf isfinite signbit get_global_id get_local_id get_group_id"
_CALLED += " get_global_size get_local_size get_num_groups"
_MATHS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs
    fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p
    log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round
    scalbln scalbn sin sinh sqrt tan tanh tgamma trunc creal cimag cabs carg conj cproj
"""
_LIBRARY = """
    abort abs alloca atexit atof atoi atol bcmp bcopy bsearch bzero calloc clock div drem drand48
    exit exp10 feof ferror ffs finite fopen fork fpclassify fprintf fputs fread free fwrite gamma
    getc getchar getenv getline gets index isalpha isdigit isgreater isless isnormal isspace j0 j1
    jn labs ldiv llabs main malloc memchr memcmp memcpy memmove memset perror pow10 putc putchar
    puts qsort rand random realloc remove rename rewind rindex scalb scanf select significand
    sincos snprintf sprintf srand srandom strcat strchr strcmp strcpy strlen strtod strtol system
    time tolower toupper y0 y1 yn
"""
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_CALLED}".split()) | {
    f"{before}{name}{after}"
    for name in _MATHS.split()
    for before in ("", "c")
    for after in ("", "f", "l")
}
_RESERVED_IN_FILE = _RESERVED | frozenset(_LIBRARY.split())
# Other headers' macros and types, OpenCL's vectors, and the emitter's own.
_SUSPECT = re.compile(
    r"[A-Z][A-Z0-9]*_\w*|[A-Z][A-Z0-9]{2,}|\w+_t|(?:u?(?:char|short|int|long)|float|double|half|bool)\d+"
)
_OURS = re.compile(r"_|\d|(?:kw|KW|fn|cl|cles|random)_")


def legal(wish: str, at_file_scope: bool = False) -> str:
    name = "".join(map(_in_ascii, unicodedata.normalize("NFKD", wish))) or "_"
    if name == "_":
        return name
    if at_file_scope and name.startswith("kw_") and not _is_ours(name):
        return name  # A likely prefix for exports.
    if _OURS.match(name):
        name = f"v{name}" if name.startswith("_") else f"v_{name}"
    reserved = _RESERVED_IN_FILE if at_file_scope else _RESERVED
    return f"{name}_" if name in reserved or _SUSPECT.fullmatch(name) else name


def _is_ours(name: str) -> bool:
    own = "kw_(fail|error|parallel|task|report|status|shared|failure|record.*|unaligned.*)"
    return helpers.is_called(name) or bool(re.fullmatch(own, name))


def _in_ascii(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    if unicodedata.combining(character):
        return ""
    if greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(character, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].capitalize()
    return f"u{ord(character):04x}"


class Names:
    """Gives each thing a name that no other thing in its scope has."""

    def __init__(self) -> None:
        self._given: dict[object, str] = {}
        self._taken: set[str] = set()
        self._last_numbers: dict[str, int] = {}

    def of(self, thing: object, name: str) -> str:
        if thing not in self._given:
            unique, number = name, self._last_numbers.get(name, 1)
            while unique in self._taken:
                number += 1
                unique = f"{name.rstrip('_') or 'v'}_{number}" + "_" * name[0].isupper()
            # A few numbers are tried again, as their scopes may have ended. All would be slow.
            self._last_numbers[name] = max(number - 8, 1)
            self._given[thing] = unique
            self._taken.add(unique)
        return self._given[thing]

    def fix(self, thing: object, name: str) -> None:
        """For a name that is defined elsewhere, and that several things may stand for."""
        self._given[thing] = name

    def release(self, thing: object) -> None:
        """Its scope has ended."""
        self._taken.discard(self._given.pop(thing, ""))
