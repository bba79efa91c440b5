/* NumPy's numbers. keepwarm.h includes this. */

/* NumPy's integers wrap, and give 0 where Python's raise. */

//: long long kw_signed_floor_divide(long long, long long)
KW_INLINE long long kw_signed_floor_divide(long long a, long long b)
{
    return b == 0 ? 0 : b == -1 ? -a : KW_FLOOR_DIVIDE(a, b);
}

//: long long kw_signed_modulo(long long, long long)
KW_INLINE long long kw_signed_modulo(long long a, long long b)
{
    return b == 0 || b == -1 ? 0 : KW_MODULO(a, b);
}

//: long long kw_signed_shift_left(long long, long long)
KW_INLINE long long kw_signed_shift_left(kw_unsigned a, kw_unsigned b)
{
    return b > 63 ? 0 : a << b;
}

//: long long kw_signed_shift_right(long long, long long)
KW_INLINE long long kw_signed_shift_right(long long a, kw_unsigned b)
{
    return a >> (b > 63 ? 63 : b);
}

//: kw_unsigned kw_unsigned_floor_divide(kw_unsigned, kw_unsigned)
KW_INLINE kw_unsigned kw_unsigned_floor_divide(kw_unsigned a, kw_unsigned b)
{
    return b ? a / b : 0;
}

//: kw_unsigned kw_unsigned_modulo(kw_unsigned, kw_unsigned)
KW_INLINE kw_unsigned kw_unsigned_modulo(kw_unsigned a, kw_unsigned b) { return b ? a % b : 0; }
//: kw_unsigned kw_unsigned_shift_left "kw_signed_shift_left"(kw_unsigned, kw_unsigned)
//: kw_unsigned kw_unsigned_shift_right(kw_unsigned, kw_unsigned)
KW_INLINE kw_unsigned kw_unsigned_shift_right(kw_unsigned a, kw_unsigned b)
{
    return b > 63 ? 0 : a >> b;
}

/* A NumPy number is an object's head and then the C value. */
KW_INLINE PyObject *kw_numpy_scalar(PyObject *type, const void *value, size_t size)
{
    PyObject *scalar = ((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, 0);
    if (scalar)
        memcpy((char *)scalar + sizeof(PyObject), value, size);
    return scalar;
}

//: object kw_numpy_double(object type, double)
KW_INLINE PyObject *kw_numpy_double(PyObject *type, double value)
{
    return kw_numpy_scalar(type, &value, sizeof value);
}

//: object kw_numpy_float(object type, float)
KW_INLINE PyObject *kw_numpy_float(PyObject *type, float value)
{
    return kw_numpy_scalar(type, &value, sizeof value);
}

//: object kw_numpy_int(object type, long long, int size)
KW_INLINE PyObject *kw_numpy_int(PyObject *type, long long value, int size)
{
    return kw_numpy_scalar(type, (char *)&value + (PY_LITTLE_ENDIAN ? 0 : 8 - size), size);
}
