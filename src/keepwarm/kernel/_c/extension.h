/* The part of a kernel's extension module that is the same for all. wrapper.py writes kw_call. */

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/ndarrayobject.h>
#include <sys/mman.h>

/* What follows gains nothing from more. Before the headers, this would slow their reading. */
#pragma GCC optimize("O1")

/* kw_call's `self` is a tuple of these, and then of the dtypes and arrays that it needs. */
enum { KW_REPORTER, KW_POOL };

struct kw_host {
    PyObject *context;
    void *pool;
    bool is_serial;
    PyObject *raised[3];
};

static PyObject *kw_call(PyObject *context, PyObject *const *args, Py_ssize_t count);

/* Has the reporter print or raise. */
static __attribute__((noinline)) PyObject *kw_tell(const kw_host *host, int count, const int64_t *words)
{
    PyObject *numbers = PyTuple_New(count);
    for (int k = 0; numbers && k < count; k++) {
        PyObject *number = PyLong_FromLongLong(words[k]);
        PyTuple_SET_ITEM(numbers, k, number);
        if (!number)
            Py_CLEAR(numbers);
    }
    PyObject *reporter = PyTuple_GET_ITEM(host->context, KW_REPORTER);
    PyObject *result = numbers ? PyObject_Call(reporter, numbers, NULL) : NULL;
    Py_XDECREF(numbers);
    return result;
}

#ifdef KW_PRINTS
/* If printing raises, the kernel prints no more, and kw_call passes the exception on. */
void kw_print(kw_error *report, int count, const int64_t *words)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(kw_tell(report->host, count, words));
    PyGILState_Release(state);
}
#endif

#ifdef KW_ALLOCATES
/* As NumPy does: with huge pages, touching a large new array is many times cheaper. */
void kw_advise(void *memory, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t skipped = 4096 - (uintptr_t)memory % 4096;
    if (size >= 1 << 22)
        madvise((char *)memory + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}
#endif

static bool kw_overlap(PyArrayObject *a, PyArrayObject *b)
{
    char *low[2], *high[2];
    PyArrayObject *arrays[] = {a, b};
    for (int k = 0; k < 2; k++) {
        low[k] = PyArray_BYTES(arrays[k]);
        high[k] = low[k] + PyArray_ITEMSIZE(arrays[k]);
        for (int axis = 0; axis < PyArray_NDIM(arrays[k]); axis++) {
            npy_intp reach = (PyArray_DIM(arrays[k], axis) - 1) * PyArray_STRIDE(arrays[k], axis);
            *(reach < 0 ? &low[k] : &high[k]) += reach;
        }
    }
    return low[0] < high[1] && low[1] < high[0];
}

/* Whether two indices may lead to one element, as in a view made with as_strided. */
static bool kw_repeats(PyArrayObject *array)
{
    npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp inner = PyArray_ITEMSIZE(array), step = labs(strides[axis]);
        for (int other = 0; other < PyArray_NDIM(array); other++)
            if (other != axis && labs(strides[other]) <= step)
                inner += (shape[other] - 1) * labs(strides[other]);
        if (shape[axis] > 1 && step < inner)
            return true;
    }
    return false;
}

static PyObject *kw_box(PyObject *dtype, void *value)
{
    return PyArray_Scalar(value, (PyArray_Descr *)dtype, NULL);
}

#ifdef KW_RETURNS_ARRAYS
static void kw_let_go(PyObject *capsule)
{
    kw_block *block = PyCapsule_GetPointer(capsule, NULL);
    kw_hold(&block, NULL);
}

/* An array in an argument's memory, or else in the block's. */
static PyObject *kw_box_array(PyObject *dtype, void *data, int rank, npy_intp *shape,
                              npy_intp *strides, bool writable, PyArrayObject *origin, kw_block *block)
{
    bool is_same = origin && PyArray_DATA(origin) == data && PyArray_NDIM(origin) == rank &&
                   PyArray_EquivTypes(PyArray_DESCR(origin), (PyArray_Descr *)dtype);
    for (int k = 0; is_same && k < rank; k++)
        is_same = PyArray_DIM(origin, k) == shape[k] &&
                  (shape[k] < 2 || PyArray_STRIDE(origin, k) == strides[k]);
    if (is_same)
        return Py_NewRef((PyObject *)origin);

    if (!origin && !block) /* A list that never had an element. */
        return PyArray_Zeros(rank, shape, (PyArray_Descr *)Py_NewRef(dtype), 0);

    PyObject *base = origin ? Py_NewRef((PyObject *)origin) : PyCapsule_New(block, NULL, kw_let_go);
    if (!base)
        return NULL;
    if (!origin)
        block->references++;
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), rank,
                                           shape, strides, data, writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (!array)
        Py_DECREF(base);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, base) < 0)
        Py_CLEAR(array);
    return array && rank == 0 && PyDataType_HASFIELDS((PyArray_Descr *)dtype)
               ? PyArray_Return((PyArrayObject *)array) : array;
}

static PyObject *kw_box_list(PyObject *array, bool is_python)
{
    PyObject *list = !array ? NULL : is_python ? PyArray_ToList((PyArrayObject *)array) : PySequence_List(array);
    Py_XDECREF(array);
    return list;
}

/* Each item refers to the words that listed_arrays.py describes an array with. */
static PyObject *kw_box_arrays(PyObject *dtype, int rank, const int64_t *items, int64_t count,
                               PyArrayObject **inputs)
{
    enum { OWNER = 1, DATA = 3, WRITABLE, ORIGIN, SHAPE };
    PyObject *list = PyList_New(count);
    for (int64_t k = 0; list && k < count; k++) {
        npy_intp *words = kw_memory((kw_block *)items[k]);
        PyObject *array = kw_box_array(dtype, (void *)words[DATA], rank, words + SHAPE, words + SHAPE + rank,
                                       words[WRITABLE], inputs[words[ORIGIN] + 1], (kw_block *)words[OWNER]);
        PyList_SET_ITEM(list, k, array);
        if (!array)
            Py_CLEAR(list);
    }
    return list;
}
#endif

#ifdef KW_LOOPS
static int kw_find_loops(void);
#endif

static PyMethodDef kw_entry = {"kernel", (PyCFunction)(void (*)(void))kw_call, METH_FASTCALL, NULL};

static PyObject *kw_bind(PyObject *module, PyObject *context)
{
#ifdef KW_CALLS_NUMPY
    if (_import_array() < 0)
        return NULL;
#endif
#ifdef KW_LOOPS
    if (kw_find_loops() < 0)
        return NULL;
#endif
    return PyCFunction_New(&kw_entry, context);
}

#ifdef KW_HAS_POOL
static PyObject *kw_open_pool(PyObject *module, PyObject *threads);
#endif

static PyMethodDef kw_methods[] = {
    {"bind", kw_bind, METH_O, NULL},
#ifdef KW_HAS_POOL
    {"open_pool", kw_open_pool, METH_O, NULL},
#endif
    {NULL, NULL, 0, NULL},
};

static PyModuleDef kw_module = {PyModuleDef_HEAD_INIT, .m_name = "kernel", .m_methods = kw_methods};

PyMODINIT_FUNC PyInit_kernel(void) { return PyModuleDef_Init(&kw_module); }
