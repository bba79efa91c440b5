/* What a fused function's loops are written with: vector maths, and reductions. */

#define KW_BUFFER(T, name) _Alignas(64) T name[KW_BLOCK]

/* glibc's vector maths. It is looked for at each load, so no stored entry needs it to be there.
 * The width is the one that the compiler's flags allow. */
#if defined(__x86_64__) && defined(__GLIBC__)
#include <dlfcn.h>
#if defined(__AVX512F__) && defined(__AVX512DQ__)
#define KW_VECTOR_BYTES 64
#define KW_PREFIX_double "_ZGVeN8"
#define KW_PREFIX_float "_ZGVeN16"
#elif defined(__AVX2__) && defined(__FMA__)
#define KW_VECTOR_BYTES 32
#define KW_PREFIX_double "_ZGVdN4"
#define KW_PREFIX_float "_ZGVdN8"
#else
#define KW_VECTOR_BYTES 16
#define KW_PREFIX_double "_ZGVbN2"
#define KW_PREFIX_float "_ZGVbN4"
#endif
static inline void *kw_find_vector_form(const char *name)
{
    void *library = dlopen("libmvec.so.1", RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}
#else
#define KW_VECTOR_BYTES 16
#define kw_find_vector_form(name) NULL
#endif

typedef double kw_lanes_double __attribute__((vector_size(KW_VECTOR_BYTES), aligned(8)));
typedef float kw_lanes_float __attribute__((vector_size(KW_VECTOR_BYTES), aligned(4)));

/* The last few elements are padded to a whole vector, and so are rounded as all others are.
 * `results` is a buffer, and has room for that. */
#define KW_VECTOR(name, function, T, letters, PICK, MEND)                                         \
    static kw_lanes_##T (*name##_form)(PICK(kw_lanes_##T, kw_lanes_##T));                         \
    static __attribute__((constructor)) void name##_find(void)                                    \
    {                                                                                             \
        name##_form = kw_find_vector_form(KW_PREFIX_##T letters "_" #function);                   \
    }                                                                                             \
    static __attribute__((optimize("O1"))) void name(int64_t count, T *results,                   \
                                                     PICK(const T *x, const T *y))                \
    {                                                                                             \
        typedef kw_lanes_##T lanes;                                                               \
        enum { WIDTH = sizeof(lanes) / sizeof(T) };                                               \
        int64_t k = 0;                                                                            \
        if (!name##_form)                                                                         \
            for (; k < count; k++)                                                                \
                results[k] = function(PICK(x[k], y[k]));                                          \
        for (; k + WIDTH <= count; k += WIDTH)                                                    \
            *(lanes *)(results + k) =                                                             \
                MEND(name##_form(PICK(*(lanes *)(x + k), *(lanes *)(y + k))));                    \
        if (k < count) {                                                                          \
            lanes PICK(first, second);                                                            \
            for (int lane = 0; lane < WIDTH; lane++) {                                            \
                int64_t at = k + lane < count ? k + lane : k;                                     \
                PICK(first[lane] = x[at], second[lane] = y[at]);                                  \
            }                                                                                     \
            *(lanes *)(results + k) = MEND(name##_form(PICK(first, second)));                     \
        }                                                                                         \
    }
#define KW_FIRST(x, y) x
#define KW_BOTH(x, y) x, y
#define KW_AS_IT_IS(vector) vector
/* glibc's sine can be a few ULP beyond 1, whose arcsine is NaN. This clears those last bits. */
#define KW_WITHIN_ONE(vector) \
    ({ lanes v = vector; (lanes)((__typeof__(v > 1))v & ~(((v > 1) | (v < -1)) & 255)); })
#define KW_VECTOR1(name, function, T) KW_VECTOR(name, function, T, "v", KW_FIRST, KW_AS_IT_IS)
#define KW_VECTOR2(name, function, T) KW_VECTOR(name, function, T, "vv", KW_BOTH, KW_AS_IT_IS)
#define KW_SINE(name, function, T) KW_VECTOR(name, function, T, "v", KW_FIRST, KW_WITHIN_ONE)

/* With one total, terms are added in pairs of equal counts. With a row of totals they are added in
 * order. NumPy does the same in each case. */
#define KW_FOLD(name, T, IDENTITY, combine)                                                       \
    static inline T name##_block(const T *terms, int64_t count)                                   \
    {                                                                                             \
        enum { LANES = 32 };                                                                      \
        T total = IDENTITY, lanes[LANES];                                                         \
        int64_t k = 0;                                                                            \
        if (count >= LANES) {                                                                     \
            for (; k < LANES; k++)                                                                \
                lanes[k] = terms[k];                                                              \
            for (; k + LANES <= count; k += LANES)                                                \
                _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)                  \
                    lanes[lane] = combine(lanes[lane], terms[k + lane]);                          \
            for (int lane = 0; k < count; lane++, k++)                                            \
                lanes[lane] = combine(lanes[lane], terms[k]);                                     \
            for (int half = LANES / 2; half; half /= 2)                                           \
                for (int lane = 0; lane < half; lane++)                                           \
                    lanes[lane] = combine(lanes[lane], lanes[lane + half]);                       \
            return combine(total, lanes[0]);                                                      \
        }                                                                                         \
        for (; k + 4 <= count; k += 4)                                                            \
            total = combine(total, combine(combine(terms[k], terms[k + 1]),                       \
                                           combine(terms[k + 2], terms[k + 3])));                 \
        for (; k < count; k++)                                                                    \
            total = combine(total, terms[k]);                                                     \
        return total;                                                                             \
    }                                                                                             \
    static void name(kw_tally *restrict tally, const void *given, int64_t count)                  \
    {                                                                                             \
        const T *restrict terms = given;                                                          \
        T *restrict totals = (T *)tally->totals, *levels = (T *)tally->levels;                    \
        int64_t width = tally->width, left = tally->rows_left, column = tally->column;            \
        for (int64_t taken; count; count -= taken, terms += taken) {                              \
            if (width == 1) {                                                                     \
                taken = count < left ? count : left;                                              \
                left -= taken;                                                                    \
                T total = name##_block(terms, taken);                                             \
                int level = 0;                                                                    \
                for (uint64_t bits = tally->blocks; left ? bits & 1 : bits; bits >>= 1, level++)  \
                    if (bits & 1)                                                                 \
                        total = combine(levels[level], total);                                    \
                *(left ? &levels[level] : totals) = total;                                        \
                tally->blocks = left ? tally->blocks + 1 : 0;                                     \
            } else {                                                                              \
                taken = count < width - column ? count : width - column;                          \
                T *row = totals + column;                                                         \
                if (left == tally->rows)                                                          \
                    for (int64_t k = 0; k < taken; k++)                                           \
                        row[k] = combine(IDENTITY, terms[k]);                                     \
                else                                                                              \
                    for (int64_t k = 0; k < taken; k++)                                           \
                        row[k] = combine(row[k], terms[k]);                                       \
                if ((column += taken) == width)                                                   \
                    column = 0, left--;                                                           \
            }                                                                                     \
            if (!left)                                                                            \
                left = tally->rows, totals += width;                                              \
        }                                                                                         \
        tally->totals = (char *)totals, tally->rows_left = left, tally->column = column;          \
    }
