/* sin, cos and exp of a block of doubles, with AVX2. They are within 2 ULP.
 *
 * libmvec works on one vector for each call, and at this width mostly waits for its own results.
 * These take each step on four vectors in turn. The coefficients are Taylor's. */

#if KW_VECTOR_BYTES == 32 && defined(__has_builtin)
#if __has_builtin(__builtin_ia32_vfmaddpd256)
#define KW_HAS_SERIES
#endif
#endif

#ifdef KW_HAS_SERIES
enum { KW_AT_ONCE = 4, KW_GROUP = 4 * KW_AT_ONCE };
typedef kw_lanes_double kw_reals;
typedef uint64_t kw_words __attribute__((vector_size(32)));

#define KW_EACH _Pragma("GCC unroll 4") for (int j = 0; j < KW_AT_ONCE; j++)
#define KW_INLINE static inline __attribute__((always_inline))
#define KW_IN_THIS_ORDER __attribute__((noinline, optimize("no-tree-ter")))
#define KW_ALL(number) ((kw_reals){number, number, number, number})
#define KW_FMA __builtin_ia32_vfmaddpd256
#define KW_ROUNDER KW_ALL(0x1.8p52) /* Adding it leaves the nearest integer in the low bits. */
#define KW_SIZE(x) ((kw_words)(x) & INT64_MAX)

KW_INLINE void kw_sine(kw_reals *y, const kw_reals *x, bool is_cosine)
{
    static const double terms[] = {
        1 / 51090942171709440000.0, -1 / 121645100408832000.0, 1 / 355687428096000.0,
        -1 / 1307674368000.0, 1 / 6227020800.0, -1 / 39916800.0, 1 / 362880.0, -1 / 5040.0,
        1 / 120.0, -1 / 6.0};
    static const double pi[] = {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109};
    kw_reals turns[KW_AT_ONCE], r[KW_AT_ONCE], square[KW_AT_ONCE], sum[KW_AT_ONCE];
    kw_words sign[KW_AT_ONCE];
    KW_EACH {
        r[j] = (kw_reals)KW_SIZE(x[j]);
        turns[j] = is_cosine ? KW_FMA(r[j], KW_ALL(1 / pi[0]), KW_ALL(0.5)) + KW_ROUNDER
                             : KW_FMA(r[j], KW_ALL(1 / pi[0]), KW_ROUNDER);
        sign[j] = (kw_words)turns[j] << 63;
        turns[j] -= KW_ROUNDER;
        if (is_cosine)
            turns[j] -= 0.5;
        else
            sign[j] ^= (kw_words)x[j] ^ (kw_words)r[j];
    }
    _Pragma("GCC unroll 3") for (int k = 0; k < 3; k++)
        KW_EACH r[j] = KW_FMA(turns[j], KW_ALL(-pi[k]), r[j]);
    KW_EACH square[j] = r[j] * r[j], sum[j] = KW_ALL(terms[0]);
    _Pragma("GCC unroll 9") for (int k = 1; k < 10; k++)
        KW_EACH sum[j] = KW_FMA(sum[j], square[j], KW_ALL(terms[k]));
    KW_EACH {
        kw_reals sine = KW_FMA(r[j] * square[j], sum[j], r[j]);
        kw_words excess = ((kw_words)KW_ALL(1) - KW_SIZE(sine)) >> 63; /* It can be 1 + ULP. */
        y[j] = (kw_reals)(((kw_words)sine - excess) ^ sign[j]);
    }
}

KW_INLINE void kw_series_sin(kw_reals *y, const kw_reals *x) { kw_sine(y, x, false); }
KW_INLINE void kw_series_cos(kw_reals *y, const kw_reals *x) { kw_sine(y, x, true); }

KW_INLINE void kw_series_exp(kw_reals *y, const kw_reals *x)
{
    static const double terms[] = {
        1 / 6227020800.0, 1 / 479001600.0, 1 / 39916800.0, 1 / 3628800.0, 1 / 362880.0, 1 / 40320.0,
        1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 1 / 2.0, 1, 1};
    static const double log_of_2[] = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
    kw_reals doublings[KW_AT_ONCE], r[KW_AT_ONCE], sum[KW_AT_ONCE];
    KW_EACH {
        doublings[j] = KW_FMA(x[j], KW_ALL(1 / log_of_2[0]), KW_ROUNDER);
        r[j] = x[j], sum[j] = KW_ALL(terms[0]);
    }
    _Pragma("GCC unroll 2") for (int k = 0; k < 2; k++)
        KW_EACH r[j] = KW_FMA(doublings[j] - KW_ROUNDER, KW_ALL(-log_of_2[k]), r[j]);
    _Pragma("GCC unroll 13") for (int k = 1; k < 14; k++)
        KW_EACH sum[j] = KW_FMA(sum[j], r[j], KW_ALL(terms[k]));
    KW_EACH y[j] = (kw_reals)((kw_words)sum[j] + ((kw_words)doublings[j] << 52));
}

/* What is NaN, or larger than LIMIT, goes to the C library. `results` has room for whole groups. */
#define KW_SERIES(name, function, LIMIT, OTHERWISE)                                               \
    static KW_IN_THIS_ORDER void name(int64_t count, double *restrict results, const double *x)   \
    {                                                                                             \
        kw_words beyond = {0};                                                                    \
        double padded[KW_GROUP];                                                                  \
        for (int64_t k = 0; k < count; k += KW_GROUP) {                                           \
            const kw_reals *group = (const kw_reals *)(x + k);                                    \
            if (count - k < KW_GROUP) {                                                           \
                __builtin_memset(padded, 0, sizeof padded);                                       \
                group = __builtin_memcpy(padded, x + k, (count - k) * sizeof *x);                 \
            }                                                                                     \
            KW_EACH beyond |= (kw_words)KW_ALL(LIMIT) - KW_SIZE(group[j]);                        \
            kw_series_##function((kw_reals *)(results + k), group);                               \
        }                                                                                         \
        if ((beyond[0] | beyond[1] | beyond[2] | beyond[3]) >> 63)                                \
            for (int64_t k = 0; k < count; k++)                                                   \
                if (!(fabs(x[k]) <= LIMIT))                                                       \
                    results[k] = function(x[k]);                                                  \
    }
#else
#define KW_SERIES(name, function, LIMIT, OTHERWISE) OTHERWISE(name, function, double)
#endif
