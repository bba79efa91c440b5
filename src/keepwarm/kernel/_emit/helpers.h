/* The small functions that emitted code calls, for C and OpenCL C alike. helpers.py copies in the
 * ones that a kernel uses.
 *
 * A line "//: NAME KINDS" starts each. KINDS are NumPy's letters, and the function is made once for
 * each such type that needs it, with $S its suffix, $T the type, $U an unsigned type to compute it
 * in, $R its real part, $f the suffix of its maths functions and $BITS its width. $I64, $U64
 * and $U16 are those types. None of them may trap: what Python would raise has been checked.
 */

//: add iu
static inline $T kw_add_$S($T a, $T b) { return ($T)(($U)a + ($U)b); }

//: sub iu
static inline $T kw_sub_$S($T a, $T b) { return ($T)(($U)a - ($U)b); }

//: mul iu
static inline $T kw_mul_$S($T a, $T b) { return ($T)(($U)a * ($U)b); }

//: neg iu
static inline $T kw_neg_$S($T a) { return ($T)(0 - ($U)a); }

//: abs i
static inline $T kw_abs_$S($T a) { return a < 0 ? kw_neg_$S(a) : a; }

//: floordiv i
static inline $T kw_floordiv_$S($T a, $T b)
{
    if (b == 0 || b == -1)
        return b ? kw_neg_$S(a) : 0;
    return ($T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

//: floordiv u
static inline $T kw_floordiv_$S($T a, $T b) { return b ? a / b : 0; }

//: floordiv f
static inline $T kw_floordiv_$S($T a, $T b)
{
    if (b == 0)
        return a / b;
    $T rest = fmod$f(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (b < 0) != (rest < 0))
        quotient -= 1;
    if (quotient == 0)
        return copysign$f(($T)0, a / b);
    $T whole = floor$f(quotient);
    return 2 * (quotient - whole) > 1 ? whole + 1 : whole;
}

//: mod i
static inline $T kw_mod_$S($T a, $T b)
{
    if (b == 0 || b == -1)
        return 0;
    if (b > 0 && (b & (b - 1)) == 0)
        return a & (b - 1);
    $T rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//: mod u
static inline $T kw_mod_$S($T a, $T b) { return b ? a % b : 0; }

//: mod f
static inline $T kw_mod_$S($T a, $T b)
{
    $T rest = fmod$f(a, b);
    if (rest == 0)
        return copysign$f(($T)0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

//: fmod i
static inline $T kw_fmod_$S($T a, $T b) { return b == 0 || b == -1 ? 0 : a % b; }

//: fmod u
static inline $T kw_fmod_$S($T a, $T b) { return kw_mod_$S(a, b); }

//: logaddexp f
static inline $T kw_logaddexp_$S($T a, $T b)
{
    if (a == b)
        return a + log$f(($T)2);
    return (a > b ? a : b) + log1p$f(exp$f(-fabs$f(a - b)));
}

//: pow iu
static inline $T kw_pow_$S($T base, $T exponent)
{
    $U result = 1, square = ($U)base;
    for (; exponent > 0; exponent >>= 1, square *= square)
        if (exponent & 1)
            result *= square;
    return ($T)result;
}

//: pow_half f
static inline $T kw_pow_half_$S($T x) { return x == -INFINITY ? -x : sqrt$f(x) + 0; }

//: lshift iu
static inline $T kw_lshift_$S($T a, $T count)
{
    return ($U64)count < $BITS ? ($T)(($U)a << count) : 0;
}

//: rshift i
static inline $T kw_rshift_$S($T a, $T count) { return a >> (($U64)count < $BITS ? count : $BITS - 1); }

//: rshift u
static inline $T kw_rshift_$S($T a, $T count) { return count < $BITS ? a >> count : 0; }

//: min biuf
static inline $T kw_min_$S($T a, $T b) { return b < a ? b : a; }

//: max biuf
static inline $T kw_max_$S($T a, $T b) { return b > a ? b : a; }

//: minimum biu
static inline $T kw_minimum_$S($T a, $T b) { return a < b ? a : b; }

//: maximum biu
static inline $T kw_maximum_$S($T a, $T b) { return a > b ? a : b; }

//: minimum f
static inline $T kw_minimum_$S($T a, $T b) { return (a < b) | (a != a) ? a : b; }

//: maximum f
static inline $T kw_maximum_$S($T a, $T b) { return (a > b) | (a != a) ? a : b; }

//: sign iu
static inline $T kw_sign_$S($T a) { return a > 0 ? 1 : a ? -1 : 0; }

//: sign f
static inline $T kw_sign_$S($T a) { return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a; }

//: gcd i
static inline $T kw_gcd_$S($T a, $T b)
{
    while (b > 0) {
        $T rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

//: isqrt i
static inline $T kw_isqrt_$S($T n)
{
    $U root = n > 0 ? ($U)sqrt((double)n) + 1 : 0;
    while (root * root > ($U)n)
        root--;
    return ($T)root;
}

//: complex c
static inline $T kw_complex_$S($R re, $R im)
{
    union { $R parts[2]; $T whole; } number = {{re, im}};
    return number.whole;
}

//: mul c
static inline $T kw_mul_$S($T a, $T b)
{
    return kw_complex_$S(creal$f(a) * creal$f(b) - cimag$f(a) * cimag$f(b),
                         creal$f(a) * cimag$f(b) + cimag$f(a) * creal$f(b));
}

//: div c
static inline $T kw_div_$S($T a, $T b)
{
    $R p = creal$f(a), q = cimag$f(a), r = creal$f(b), s = cimag$f(b);
    if (r == 0 && s == 0)
        return kw_complex_$S(p / fabs$f(r), q / fabs$f(r));
    if (fabs$f(r) >= fabs$f(s))
        return kw_complex_$S((p + q * (s / r)) / (r + s * (s / r)), (q - p * (s / r)) / (r + s * (s / r)));
    return kw_complex_$S((p * (r / s) + q) / (r * (r / s) + s), (q * (r / s) - p) / (r * (r / s) + s));
}

//: pow c
static inline $T kw_pow_$S($T base, $T exponent)
{
    $R power = creal$f(exponent);
    if (cimag$f(exponent) != 0 || power != floor$f(power) || fabs$f(power) > 100)
        return base == 0 && power > 0 ? 0 : cpow$f(base, exponent);
    $T result = 1;
    for (int left = (int)fabs$f(power); left; left >>= 1, base = kw_mul_$S(base, base))
        if (left & 1)
            result = kw_mul_$S(result, base);
    return power < 0 ? kw_div_$S(1, result) : result;
}

//: add_fits
static inline bool kw_add_fits($I64 a, $I64 b)
{
#if defined(__GNUC__) && !defined(__OPENCL_VERSION__)
    return !__builtin_add_overflow(a, b, &a);
#else
    $I64 sum = ($I64)(($U64)a + ($U64)b);
    return ((a ^ sum) & (b ^ sum)) >= 0;
#endif
}

//: sub_fits
static inline bool kw_sub_fits($I64 a, $I64 b)
{
    return ((a ^ b) & (a ^ ($I64)(($U64)a - ($U64)b))) >= 0;
}

//: mul_fits
static inline bool kw_mul_fits($I64 a, $I64 b)
{
#if defined(__OPENCL_VERSION__)
    return mul_hi(a, b) == kw_mul_i64(a, b) >> 63;
#elif defined(__GNUC__)
    return !__builtin_mul_overflow(a, b, &a);
#else
    return a == 0 || (a == -1 ? b != INT64_MIN : kw_mul_i64(a, b) / a == b);
#endif
}

//: neg_fits
static inline bool kw_neg_fits($I64 a) { return a >= -9223372036854775807; }

//: abs_fits
static inline bool kw_abs_fits($I64 a) { return kw_neg_fits(a); }

//: floordiv_fits
static inline bool kw_floordiv_fits($I64 a, $I64 b) { return b != -1 || kw_neg_fits(a); }

//: lshift_fits
static inline bool kw_lshift_fits($I64 a, $I64 count)
{
    return a == 0 || (count < 64 && kw_rshift_i64(kw_lshift_i64(a, count), count) == a);
}

//: pow_fits
static inline bool kw_pow_fits($I64 base, $I64 exponent)
{
    for ($I64 result = 1; exponent > 0 && (base < -1 || base > 1); exponent--) {
        if (!kw_mul_fits(result, base))
            return false;
        result *= base;
    }
    return true;
}

//: quotient
/* Rounded once, as Python's int / int is. */
static inline double kw_quotient($I64 a, $I64 b)
{
    $U64 rest = a < 0 ? 0 - ($U64)a : ($U64)a, divisor = b < 0 ? 0 - ($U64)b : ($U64)b;
    if (kw_likely((rest | divisor) >> 53 == 0) || a == 0 || b == 0)
        return (double)a / (double)b;
    $U64 bits = rest / divisor;
    double scale = (a < 0) != (b < 0) ? -1 : 1;
    for (rest %= divisor; bits >> 56 == 0; scale /= 2) {
        bits = bits * 2 + (rest * 2 >= divisor);
        rest = rest * 2 % divisor;
    }
    return (double)(bits | (rest != 0)) * scale;
}

//: excess
/* It has the sign of the exact a - b. */
static inline double kw_excess($I64 a, double b)
{
    if ((double)a != b)
        return (double)a - b;
    return b >= 9223372036854775808.0 ? -1 : (double)(a - ($I64)b);
}

//: in_bounds
static inline bool kw_in_bounds($I64 index, $I64 length)
{
    return ($U64)index + ($U64)length < 2 * ($U64)length;
}

//: wrap
static inline $I64 kw_wrap($I64 index, $I64 length) { return index < 0 ? index + length : index; }

//: within
static inline bool kw_within($I64 value, $I64 limit) { return -limit <= value && value <= limit; }

//: range_length
static inline $I64 kw_range_length($I64 start, $I64 stop, $I64 step)
{
    if (step > 0)
        return start < stop ? (stop - start - 1) / step + 1 : 0;
    return step < 0 && start > stop ? (stop - start + 1) / step + 1 : 0;
}

//: slice_end
static inline $I64 kw_slice_end($I64 index, $I64 length, $I64 step)
{
    $I64 low = step < 0 ? -1 : 0, high = length + low;
    index = kw_wrap(index, length);
    return index < low ? low : index > high ? high : index;
}

//: address
static inline $I64 kw_address(const void *pointer) { return ($I64)(uintptr_t)pointer; }

//: at_least_zero
static inline $I64 kw_at_least_zero($I64 length) { return length > 0 ? length : 0; }

//: interleaved
/* For two arrays that start `gap` bytes apart, and whose strides are all multiples of `pace`. */
static inline bool kw_interleaved($I64 gap, $I64 pace, $I64 size)
{
    $I64 period = kw_abs_i64(pace), rest = kw_mod_i64(gap, period);
    return size <= rest && rest <= period - size;
}

//: likely
#if defined(__GNUC__)
#define kw_likely(condition) __builtin_expect(condition, 1)
#else
#define kw_likely(condition) (condition)
#endif

//: not_vectorised
#if defined(__GNUC__)
#define kw_not_vectorised() __asm__("")
#else
#define kw_not_vectorised()
#endif

//: apart
#if defined(__GNUC__)
#define kw_apart __attribute__((noinline))
#else
#define kw_apart
#endif

//: bits
static inline $I64 kw_bits(double number)
{
    union { double number; $I64 bits; } both = {number};
    return both.bits;
}

//: from_half
static inline float kw_from_half($U16 bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = (float)(exponent ? 1024 + fraction : 2 * fraction) * (float)(1 << exponent % 31) / 33554432.0f;
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

//: to_half
static inline $U16 kw_to_half(double number)
{
    int sign = signbit(number) ? 0x8000 : 0, exponent;
    double size = fabs(number);
    if (!(size < 65520))
        return ($U16)(sign | (isnan(size) ? 0x7e00 : 0x7c00));
    frexp(size, &exponent);
    if (size * 16384 < 1)
        exponent = -13;
    return ($U16)(sign | (((exponent + 13) << 10) + (int)rint(ldexp(size, 11 - exponent))));
}

//: round_half
static inline float kw_round_half(double number) { return kw_from_half(kw_to_half(number)); }

//: block
/* Memory that a kernel allocated, or with `release`, that it was given by NumPy. */
typedef struct kw_block { size_t references, size; void (*release)(struct kw_block *); } kw_block;

//: discard
static void kw_discard(kw_block *block)
{
    if (block->release)
        block->release(block);
    free(block);
}

//: hold
/* Make *owner a reference to the block, and let go of the one that it had. */
static kw_apart void kw_hold(kw_block **owner, kw_block *block)
{
    kw_block *old = *owner;
    if (block)
        block->references++;
    *owner = block;
    if (old && --old->references == 0)
        kw_discard(old);
}

//: memory
static inline void *kw_memory(kw_block *block) { return (char *)(block + 1) + 64 - (uintptr_t)(block + 1) % 64; }

//: memory_of
static inline $I64 kw_memory_of($I64 block) { return ($I64)kw_memory((kw_block *)block); }

//: allocate
static kw_apart void *kw_allocate(kw_block **owner, size_t size, bool zeroed)
{
    kw_block *block = *owner;
    /* In a loop, the last turn's memory often serves again, and its pages are there already. */
    if (zeroed || !block || block->references > 1 || block->size < size || block->size / 2 > size) {
        kw_hold(owner, NULL);
        *owner = block = zeroed ? calloc(size + 96, 1) : malloc(size + 96);
        if (!block)
            return NULL;
        *block = (kw_block){1, size, NULL};
#ifdef KW_ADVISE
        KW_ADVISE(block, size);
#endif
    }
    return kw_memory(block);
}

//: release_held
static void kw_release_held(kw_block *block)
{
    $I64 *words = kw_memory(block);
    for ($I64 k = 1; k <= words[0]; k++)
        kw_hold((kw_block **)(words + k), NULL);
}

//: allocate_holder
static kw_apart void *kw_allocate_holder(kw_block **owner, size_t words)
{
    void *memory = kw_allocate(owner, words * sizeof($I64), true);
    if (memory)
        (*owner)->release = kw_release_held;
    return memory;
}

//: pieces
/* A range is cut up in one way however many threads there are, so that sums repeat exactly. */
enum { KW_MOST_PIECES = 256 };
static inline int kw_pieces($I64 start, $I64 stop)
{
    $U64 count = start < stop ? ($U64)stop - ($U64)start : 0;
    return count < KW_MOST_PIECES ? (int)count : KW_MOST_PIECES;
}

//: piece_start
static inline $I64 kw_piece_start($I64 start, $I64 stop, int piece, int pieces)
{
    $U64 count = ($U64)stop - ($U64)start;
    return ($I64)(($U64)start + count / pieces * piece + count % pieces * piece / pieces);
}
