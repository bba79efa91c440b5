/* Written by keepwarm. For Python's exact results, compile with -ffp-contract=off. */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifndef KW_ERROR_DEFINED
#define KW_ERROR_DEFINED
/* Why a function did not return 0. Each {} in the message stands for one of the values: an
 * integer, or the bits of a double. */
typedef struct { const char *message; int64_t values[2]; } kw_error;
#endif

#if defined(__GNUC__)
#define kw_likely(condition) __builtin_expect(condition, 1)
#else
#define kw_likely(condition) (condition)
#endif

static inline bool kw_sub_fits(int64_t a, int64_t b)
{
    return ((a ^ b) & (a ^ (int64_t)((uint64_t)a - (uint64_t)b))) >= 0;
}

static inline bool kw_in_bounds(int64_t index, int64_t length)
{
    return (uint64_t)index + (uint64_t)length < 2 * (uint64_t)length;
}

static inline bool kw_add_fits(int64_t a, int64_t b)
{
#if defined(__GNUC__) && !defined(__OPENCL_VERSION__)
    return !__builtin_add_overflow(a, b, &a);
#else
    int64_t sum = (int64_t)((uint64_t)a + (uint64_t)b);
    return ((a ^ sum) & (b ^ sum)) >= 0;
#endif
}

static inline int64_t kw_wrap(int64_t index, int64_t length) { return index < 0 ? index + length : index; }

static int kw_fail(kw_error *report, int number, int64_t first, int64_t second)
{
    static const char *const messages[] = {
        "OverflowError: the result does not fit in a kernel's int, which has 64 bits",
        "IndexError: index {} is out of bounds for axis 0 with size {}",
        "IndexError: index {} is out of bounds for axis 1 with size {}",
    };
    if (report)
        *report = (kw_error){messages[number - 1], {first, second}};
    return number;
}

int f(const double *a, int64_t a_shape0, int64_t a_shape1, double *out, int64_t out_shape0,
    int64_t out_shape1, kw_error *kw_report)
{
    if (kw_likely(a_shape0 <= out_shape0 + 1 && a_shape1 <= out_shape1 + 1)) {
        for (int64_t i = 1; i < a_shape0 - 1; i++) {
            for (int64_t j = 1; j < a_shape1 - 1; j++) {
                out[i * out_shape1 + j] = (a[(i - 1) * a_shape1 + (j - 1)] + a[(i + 1) * a_shape1 + (j + 1)] + 2.0 * a[i * a_shape1 + j]) * 0.25;
            }
        }
    } else {
        for (int64_t i = 1; i < a_shape0 - 1; i++) {
            if (!kw_sub_fits(a_shape1, 1)) return kw_fail(kw_report, 1, 0, 0); /* OverflowError */
            for (int64_t j = 1; j < a_shape1 - 1; j++) {
                if (!kw_sub_fits(i, 1)) return kw_fail(kw_report, 1, 0, 0); /* OverflowError */
                if (!kw_sub_fits(j, 1)) return kw_fail(kw_report, 1, 0, 0); /* OverflowError */
                if (!kw_in_bounds(i - 1, a_shape0)) return kw_fail(kw_report, 2, i - 1, a_shape0); /* IndexError */
                if (!kw_in_bounds(j - 1, a_shape1)) return kw_fail(kw_report, 3, j - 1, a_shape1); /* IndexError */
                if (!kw_add_fits(i, 1)) return kw_fail(kw_report, 1, 0, 0); /* OverflowError */
                if (!kw_add_fits(j, 1)) return kw_fail(kw_report, 1, 0, 0); /* OverflowError */
                if (!kw_in_bounds(i + 1, a_shape0)) return kw_fail(kw_report, 2, i + 1, a_shape0); /* IndexError */
                if (!kw_in_bounds(j + 1, a_shape1)) return kw_fail(kw_report, 3, j + 1, a_shape1); /* IndexError */
                if (!kw_in_bounds(i, a_shape0)) return kw_fail(kw_report, 2, i, a_shape0); /* IndexError */
                if (!kw_in_bounds(j, a_shape1)) return kw_fail(kw_report, 3, j, a_shape1); /* IndexError */
                if (!kw_in_bounds(i, out_shape0)) return kw_fail(kw_report, 2, i, out_shape0); /* IndexError */
                if (!kw_in_bounds(j, out_shape1)) return kw_fail(kw_report, 3, j, out_shape1); /* IndexError */
                out[kw_wrap(i, out_shape0) * out_shape1 + kw_wrap(j, out_shape1)] = (a[kw_wrap(i - 1, a_shape0) * a_shape1 + kw_wrap(j - 1, a_shape1)] + a[kw_wrap(i + 1, a_shape0) * a_shape1 + kw_wrap(j + 1, a_shape1)] + 2.0 * a[kw_wrap(i, a_shape0) * a_shape1 + kw_wrap(j, a_shape1)]) * 0.25;
            }
        }
    }
    return 0;
}
