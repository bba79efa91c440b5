/* Python's and NumPy's arithmetic on C numbers. keepwarm_objects.h says what //: means.
 *
 * Where a result is unusual, Python itself does the operation, so the error is Python's own.
 *
 * A function that gives a kw_checked gives -1 for an error, or else the 64 bits of its result as
 * an unsigned number. The C compiler can then drop Cython's test of the result. */

#include "keepwarm_objects.h"
#include <limits.h>
#include <math.h>

typedef __int128 kw_wide, kw_checked;
typedef unsigned long long kw_unsigned;

#define KW_GIVE(value) ((kw_checked)(kw_unsigned)(value))
#define KW_FITS(value) ((value) == (long long)(value))

//: const double KW_INF "INFINITY"
//: const double KW_NAN "NAN"

KW_COLD void kw_overflow(void)
{
    PyErr_SetString(PyExc_OverflowError, "a value on this line does not fit in a 64-bit int");
}

#define KW_CHECKED(name, operation) \
    KW_INLINE kw_checked name(long long a, long long b) \
    { \
        long long result; \
        if (KW_RARE(operation(a, b, &result))) \
            return kw_overflow(), -1; \
        return KW_GIVE(result); \
    }

//: kw_checked kw_add(long long, long long) except -1
KW_CHECKED(kw_add, __builtin_add_overflow)
//: kw_checked kw_subtract(long long, long long) except -1
KW_CHECKED(kw_subtract, __builtin_sub_overflow)
//: kw_checked kw_multiply(long long, long long) except -1
KW_CHECKED(kw_multiply, __builtin_mul_overflow)

//: kw_checked kw_narrow(kw_wide) except -1
KW_INLINE kw_checked kw_narrow(kw_wide value)
{
    if (KW_RARE(!KW_FITS(value)))
        return kw_overflow(), -1;
    return KW_GIVE(value);
}

//: bint kw_within(kw_wide index, Py_ssize_t size)
KW_INLINE int kw_within(kw_wide index, Py_ssize_t size) { return 0 <= index && index < size; }

//: object kw_box(kw_wide)
KW_INLINE PyObject *kw_box(kw_wide value)
{
    if (KW_FITS(value))
        return PyLong_FromLongLong((long long)value);
    return _PyLong_FromByteArray((unsigned char *)&value, sizeof value, PY_LITTLE_ENDIAN, 1);
}

//: double kw_to_double(kw_wide)
KW_INLINE double kw_to_double(kw_wide value)
{
    return KW_RARE(!KW_FITS(value)) ? (double)value : (double)(long long)value;
}

//: double kw_order(kw_wide, double)
KW_INLINE double kw_order(kw_wide whole, double real)
{
    double near = kw_to_double(whole);
    if (KW_RARE(near == real) && fabs(near) >= 0x1p53)
        return near >= 0x1p127 ? -1 : (double)(whole - (kw_wide)near);
    return near - real;
}

/* Takes over the reference to `number`, which may be NULL. */
KW_INLINE kw_checked kw_take_int(PyObject *number)
{
    if (!number)
        return -1;
    int overflow;
    long long result = PyLong_AsLongLongAndOverflow(number, &overflow);
    Py_DECREF(number);
    if (KW_RARE(overflow))
        return kw_overflow(), -1;
    return KW_GIVE(result);
}

//: kw_checked kw_as_int(object) except -1
static __attribute__((unused)) kw_checked kw_as_int(PyObject *value)
{
    if (PyLong_CheckExact(value))
        return kw_take_int(Py_NewRef(value));
    if (!strcmp(Py_TYPE(value)->tp_name, "numpy.bool"))
        return PyObject_IsTrue(value);
    return kw_take_int(PyNumber_Index(value));
}

//: kw_checked kw_as_unsigned(object) except -1
static __attribute__((unused)) kw_checked kw_as_unsigned(PyObject *value)
{
    PyObject *number = PyNumber_Index(value);
    kw_unsigned result = number ? PyLong_AsUnsignedLongLong(number) : -1;
    Py_XDECREF(number);
    return result == (kw_unsigned)-1 && PyErr_Occurred() ? -1 : KW_GIVE(result);
}

//: kw_checked kw_as_limit(object) except -1
/* The end of a range: no loop gets as far as 2**63. */
static __attribute__((unused)) kw_checked kw_as_limit(PyObject *value)
{
    Py_ssize_t result = PyNumber_AsSsize_t(value, NULL);
    return result == -1 && PyErr_Occurred() ? -1 : KW_GIVE(result);
}

KW_COLD void kw_out_of_bounds(kw_wide value, const char *type)
{
    PyObject *number = kw_box(value);
    if (number)
        PyErr_Format(PyExc_OverflowError, "Python integer %R out of bounds for %s", number, type);
    Py_XDECREF(number);
}

//: kw_checked kw_fit(kw_wide, kw_wide low, kw_wide high, const char *type_name) except -1
KW_INLINE kw_checked kw_fit(kw_wide value, kw_wide low, kw_wide high, const char *type)
{
    if (KW_RARE(value < low || value > high))
        return kw_out_of_bounds(value, type), -1;
    return KW_GIVE(value);
}

/* Takes over the references to `a` and `b`. */
KW_COLD PyObject *kw_in_python(binaryfunc operation, PyObject *a, PyObject *b)
{
    PyObject *result = a && b ? operation(a, b) : NULL;
    Py_XDECREF(a);
    Py_XDECREF(b);
    return result;
}

KW_COLD kw_checked kw_ints_in_python(binaryfunc operation, kw_wide a, kw_wide b)
{
    return kw_take_int(kw_in_python(operation, kw_box(a), kw_box(b)));
}

KW_COLD double kw_take_double(PyObject *number)
{
    double result = number ? PyFloat_AsDouble(number) : -1;
    Py_XDECREF(number);
    return result;
}

KW_COLD double kw_doubles_in_python(binaryfunc operation, double a, double b)
{
    return kw_take_double(kw_in_python(operation, PyFloat_FromDouble(a), PyFloat_FromDouble(b)));
}

#define KW_FLOOR_DIVIDE(a, b) ((a) / (b) - ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))
#define KW_MODULO(a, b) ((a) % (b) + ((a) % (b) != 0 && ((a) < 0) != ((b) < 0) ? (b) : 0))

//: kw_checked kw_floor_divide(kw_wide, long long) except -1
KW_INLINE kw_checked kw_floor_divide(kw_wide a, long long b)
{
    if (KW_RARE(b == 0 || b == -1 || !KW_FITS(a)))
        return kw_ints_in_python(PyNumber_FloorDivide, a, b);
    return KW_GIVE(KW_FLOOR_DIVIDE((long long)a, b));
}

//: kw_wide kw_wide_floor_divide(kw_wide, long long) except? -1
KW_INLINE kw_wide kw_wide_floor_divide(kw_wide a, long long b)
{
    if (KW_RARE(b == 0))
        return kw_ints_in_python(PyNumber_FloorDivide, a, b);
    return b != -1 && KW_FITS(a) ? KW_FLOOR_DIVIDE((long long)a, b) : KW_FLOOR_DIVIDE(a, b);
}

//: kw_checked kw_modulo(kw_wide, long long) except -1
KW_INLINE kw_checked kw_modulo(kw_wide a, long long b)
{
    if (KW_RARE(b == 0 || b == -1))
        return kw_ints_in_python(PyNumber_Remainder, a, b);
    return KW_FITS(a) ? KW_GIVE(KW_MODULO((long long)a, b)) : KW_GIVE(KW_MODULO(a, b));
}

//: kw_checked kw_shift_left(long long, long long) except -1
KW_INLINE kw_checked kw_shift_left(long long a, long long b)
{
    if (KW_RARE((kw_unsigned)b > 63 || (long long)((kw_unsigned)a << b) >> b != a))
        return kw_ints_in_python(PyNumber_Lshift, a, b > 64 ? 64 : b);
    return KW_GIVE((kw_unsigned)a << b);
}

//: int kw_shift_count(long long, int most) except -1
KW_INLINE int kw_shift_count(long long count, int most)
{
    if (KW_RARE(count < 0))
        return kw_ints_in_python(PyNumber_Rshift, 0, count), -1;
    return count > most ? most : (int)count;
}

//: kw_checked kw_power(long long, int) except -1
KW_INLINE kw_checked kw_power(long long base, int exponent)
{
    long long result = 1;
    for (; exponent > 0; exponent--)
        if (KW_RARE(__builtin_mul_overflow(result, base, &result)))
            return kw_overflow(), -1;
    return KW_GIVE(result);
}

//: kw_wide kw_square(long long)
KW_INLINE kw_wide kw_square(long long a) { return (kw_wide)a * a; }

//: kw_wide kw_magnitude(kw_wide)
KW_INLINE kw_wide kw_magnitude(kw_wide a) { return a < 0 ? -a : a; }

//: double kw_divide_ints(kw_wide, kw_wide) except? -1
KW_INLINE double kw_divide_ints(kw_wide a, kw_wide b)
{
    const kw_wide exact = 1LL << 53;
    if (KW_RARE(b == 0 || a < -exact || a > exact || b < -exact || b > exact))
        return kw_take_double(kw_in_python(PyNumber_TrueDivide, kw_box(a), kw_box(b)));
    return (double)(long long)a / (double)(long long)b;
}

//: kw_checked kw_range_length(long long start, long long stop, long long step) except -1
KW_INLINE kw_checked kw_range_length(long long start, long long stop, long long step)
{
    if (KW_RARE(step == 0))
        return PyErr_SetString(PyExc_ValueError, "range() arg 3 must not be zero"), -1;
    if (step > 0)
        return start < stop ? KW_GIVE(((kw_unsigned)stop - start - 1) / step + 1) : 0;
    return start > stop ? KW_GIVE(((kw_unsigned)start - stop - 1) / -(kw_unsigned)step + 1) : 0;
}

//: double kw_divisor(double) except 0.0
KW_INLINE double kw_divisor(double b)
{
    if (KW_RARE(b == 0))
        return kw_doubles_in_python(PyNumber_TrueDivide, 1, b), 0;
    return b;
}

//: double kw_numpy_float_modulo(double, double)
KW_INLINE double kw_numpy_float_modulo(double a, double b)
{
    double rest = fmod(a, b);
    return b == 0 ? rest : rest == 0 ? copysign(0, b) : (b < 0) != (rest < 0) ? rest + b : rest;
}

//: double kw_numpy_float_floor_divide(double, double)
KW_INLINE double kw_numpy_float_floor_divide(double a, double b)
{
    if (b == 0)
        return a / b;
    double rest = fmod(a, b), near = (a - rest) / b - (rest != 0 && (b < 0) != (rest < 0));
    return near == 0 ? copysign(0, a / b) : floor(near) + (near - floor(near) > 0.5);
}

//: double kw_float_modulo(double, double) except? -1
KW_INLINE double kw_float_modulo(double a, double b)
{
    if (KW_RARE(b == 0))
        return kw_doubles_in_python(PyNumber_Remainder, a, b);
    return kw_numpy_float_modulo(a, b);
}

//: double kw_float_floor_divide(double, double) except? -1
KW_INLINE double kw_float_floor_divide(double a, double b)
{
    if (KW_RARE(b == 0))
        return kw_doubles_in_python(PyNumber_FloorDivide, a, b);
    return kw_numpy_float_floor_divide(a, b);
}

KW_COLD PyObject *kw_object_power(PyObject *a, PyObject *b)
{
    return PyNumber_Power(a, b, Py_None);
}

//: double kw_float_power(double, double) except? -1
KW_INLINE double kw_float_power(double a, double b)
{
    double result = pow(a, b);
    return KW_RARE(!isfinite(result)) ? kw_doubles_in_python(kw_object_power, a, b) : result;
}

/* As Python's min and max, which keep the first unless the second is beyond it. */
#define KW_EXTREMES(name, type) \
    KW_INLINE type kw_min_##name(type a, type b) { return b < a ? b : a; } \
    KW_INLINE type kw_max_##name(type a, type b) { return b > a ? b : a; }

//: long long kw_min_signed(long long, long long)
//: long long kw_max_signed(long long, long long)
KW_EXTREMES(signed, long long)
//: kw_wide kw_min_wide(kw_wide, kw_wide)
//: kw_wide kw_max_wide(kw_wide, kw_wide)
KW_EXTREMES(wide, kw_wide)
//: double kw_min_double(double, double)
//: double kw_max_double(double, double)
KW_EXTREMES(double, double)

//: kw_checked kw_truncate(double) except -1
KW_INLINE kw_checked kw_truncate(double value)
{
    if (KW_RARE(!(fabs(value) < 0x1p63)))
        return kw_take_int(PyLong_FromDouble(value));
    return KW_GIVE((long long)value);
}

KW_COLD double kw_math_in_python(const char *name, int count, double a, double b)
{
    PyObject *math = PyImport_ImportModule("math");
    PyObject *result = math ? PyObject_CallMethod(math, name, count == 1 ? "d" : "dd", a, b) : NULL;
    Py_XDECREF(math);
    return kw_take_double(result);
}

/* A double travels in a kw_checked as its bits. */
typedef union { double number; kw_unsigned bits; } kw_either;
//: double kw_double(kw_checked)
#define kw_double(checked) ((kw_either){.bits = (kw_unsigned)(checked)}.number)
#define KW_GIVE_DOUBLE(value) KW_GIVE((kw_either){.number = (value)}.bits)

//: kw_checked kw_sqrt(double) except -1
KW_INLINE kw_checked kw_sqrt(double a)
{
    return KW_RARE(a < 0) ? (kw_math_in_python("sqrt", 1, a, 0), -1) : KW_GIVE_DOUBLE(sqrt(a));
}

//: double kw_math(double (*)(double) noexcept, const char *name, double) except? -1
KW_INLINE double kw_math(double (*function)(double), const char *name, double a)
{
    double result = function(a);
    return KW_RARE(!isfinite(result)) ? kw_math_in_python(name, 1, a, 0) : result;
}

//: double kw_math2(double (*)(double, double) noexcept, const char *, double, double) except? -1
KW_INLINE double kw_math2(double (*function)(double, double), const char *name, double a, double b)
{
    double result = function(a, b);
    return KW_RARE(!isfinite(result)) ? kw_math_in_python(name, 2, a, b) : result;
}

//: double kw_modulus(double real, double imaginary) except -1
KW_INLINE double kw_modulus(double real, double imaginary)
{
    double result = hypot(real, imaginary);
    if (KW_RARE(isinf(result)) && isfinite(real) && isfinite(imaginary))
        return PyErr_SetString(PyExc_OverflowError, "absolute value too large"), -1;
    return result;
}

/* Cython reads an array's element as late as it can, which may be after a call has changed it.
 * It does not put off a function that can fail. */
//: kw_checked kw_int_now "KW_GIVE"(long long) except -1
//: kw_checked kw_double_now "KW_GIVE_DOUBLE"(double) except -1

//: double kw_as_double(object) except? -1
KW_INLINE double kw_as_double(PyObject *value)
{
    return PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : PyFloat_AsDouble(value);
}

/* An annotation converts with these. `subject` names the variable, the parameter or the result. */

KW_COLD void kw_blame_overflow(const char *subject, const char *type)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_OverflowError))
        return;
    PyErr_Clear();
    PyErr_Format(PyExc_OverflowError, "%s does not fit in its declared type, %s%s. Without the "
                 "annotation it stays a Python int.", subject, strcmp(type, "int") ? "" : "a 64-bit ",
                 type);
}

//: kw_checked kw_declared_int(object, int bits, bint is_signed, const char *, const char *) except -1
KW_INLINE kw_checked kw_declared_int(PyObject *value, int bits, int is_signed, const char *subject,
                                     const char *type)
{
    kw_checked found = is_signed || bits < 64 ? kw_as_int(value) : kw_as_unsigned(value);
    kw_wide number = (long long)found, half = (kw_wide)1 << (bits - 1);
    int fits = bits == 64 || (is_signed ? -half <= number && number < half
                                        : 0 <= number && number < 2 * half);
    if (KW_RARE(found == -1 || !fits))
        return kw_blame_overflow(subject, type), -1;
    return found;
}

KW_COLD int kw_check_inexact(PyObject *value, const char *subject, const char *type)
{
    const char *name = Py_TYPE(value)->tp_name;
    if (PyComplex_Check(value) || !strncmp(name, "numpy.", 6))
        return 0;
    PyObject *numbers = PyImport_ImportModule("numbers");
    PyObject *number = numbers ? PyObject_GetAttrString(numbers, "Number") : NULL;
    int is_number = number ? PyObject_IsInstance(value, number) : -1;
    Py_XDECREF(numbers);
    Py_XDECREF(number);
    if (is_number <= 0 || PyIndex_Check(value))
        return is_number < 0 ? -1 : 0;
    PyErr_Format(PyExc_TypeError, "%s is declared as %s, and gets a value of type %s. Convert the "
                 "value, or change the annotation.", subject, type, name);
    return -1;
}

/* The value, unless it is a number such as a Decimal or a Fraction, which a float would round. */
//: object kw_inexact(object, const char *, const char *)
KW_INLINE PyObject *kw_inexact(PyObject *value, const char *subject, const char *type)
{
    if (PyLong_Check(value) && KW_RARE(PyLong_AsDouble(value) == -1 && PyErr_Occurred()))
        return kw_blame_overflow(subject, type), NULL;
    int is_usual = PyFloat_Check(value) || PyLong_Check(value);
    return is_usual || kw_check_inexact(value, subject, type) == 0 ? Py_NewRef(value) : NULL;
}

//: bint kw_isnan "!!isnan"(double)
//: bint kw_isinf "!!isinf"(double)
//: bint kw_isfinite "!!isfinite"(double)

/* Macros, since Cython declares its complex type after this file. */
//: double complex kw_complex "__pyx_t_double_complex_from_parts"(double, double)
//: double complex kw_complex_now "kw_same"(double complex) except *
#define kw_same(z) (z)

/* Since Python 3.14 a real operand is not made complex first, which shows in infinities and -0. */
#define KW_WITH_REAL(z, r, on_real, on_imaginary) \
    ({ __typeof__(z) kw_z = (z); double kw_r = (r); \
       kw_z.real on_real; kw_z.imag on_imaginary; kw_z; })
//: double complex kw_plus_real(double complex, double)
#define kw_plus_real(z, r) KW_WITH_REAL(z, r, += kw_r, *= 1)
//: double complex kw_times_real(double complex, double)
#define kw_times_real(z, r) KW_WITH_REAL(z, r, *= kw_r, *= kw_r)

#include "keepwarm_numpy.h"
