/* What a kernel uses of NumPy itself: the inner loops of ufuncs, and calls through Python. */

#ifdef KW_LOOPS
#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

static const struct { const char *name; int type; } kw_wanted_loops[] = {KW_LOOPS};
kw_loop kw_loops[sizeof kw_wanted_loops / sizeof *kw_wanted_loops];

static int kw_find_loops(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    for (size_t k = 0; numpy && !PyErr_Occurred() && k < sizeof kw_loops / sizeof *kw_loops; k++) {
        PyUFuncObject *ufunc = (PyUFuncObject *)PyObject_GetAttrString(numpy, kw_wanted_loops[k].name);
        bool is_ufunc = ufunc && strcmp(Py_TYPE(ufunc)->tp_name, "numpy.ufunc") == 0;
        for (int at = 0; is_ufunc && at < ufunc->ntypes && !kw_loops[k].run; at++)
            if (ufunc->types[at * ufunc->nargs] == kw_wanted_loops[k].type)
                kw_loops[k] = (kw_loop){(void *)ufunc->functions[at], ufunc->data ? ufunc->data[at] : NULL};
        if (ufunc && !kw_loops[k].run)
            PyErr_Format(PyExc_ImportError, "numpy.%s lacks a loop", kw_wanted_loops[k].name);
        Py_XDECREF(ufunc);
    }
    Py_XDECREF(numpy);
    return PyErr_Occurred() ? -1 : 0;
}
#endif

#ifdef KW_ASKS
static void kw_release_results(kw_block *block)
{
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(*(PyObject **)(block + 1));
    PyGILState_Release(state);
}

/* An argument is a type number, a rank, whether it may be written, an address, the shape and the
 * strides. With a type of -1, the address is that of a Python object. */
static PyObject *kw_argument(const int64_t *words)
{
    if (words[0] < 0)
        return Py_NewRef((PyObject *)words[3]);
    npy_intp *shape = (npy_intp *)words + 4;
    static double nothing[2];
    return PyArray_New(&PyArray_Type, words[1], shape, words[0], shape + words[1],
                       words[3] ? (void *)words[3] : nothing, 0, words[2] ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

/* Has the reporter make a call. `found` gets the address and shape of each result, and `owner`
 * keeps them all. An exception is kept for kw_call, since this may be another thread. */
bool kw_ask(kw_error *report, int number, int count, const int64_t *words, kw_block **owner, int64_t *found)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *given = PyTuple_New(count + 1), *results = NULL;
    for (int k = 0; given && k <= count; k++) {
        PyObject *each = k ? kw_argument(words) : PyLong_FromLong(number);
        words += k ? 4 + 2 * words[1] : 0;
        PyTuple_SET_ITEM(given, k, each);
        if (!each)
            Py_CLEAR(given);
    }
    if (given && !PyErr_Occurred())
        results = PyObject_Call(PyTuple_GET_ITEM(report->host->context, KW_REPORTER), given, NULL);
    Py_XDECREF(given);
    kw_block *block = results ? malloc(sizeof *block + sizeof results) : NULL;
    if (block) {
        *block = (kw_block){0, 0, kw_release_results};
        *(PyObject **)(block + 1) = results;
        kw_hold(owner, block);
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(results); k++) {
            PyArrayObject *array = (PyArrayObject *)PyTuple_GET_ITEM(results, k);
            *found++ = (int64_t)PyArray_DATA(array);
            for (int axis = 0; axis < PyArray_NDIM(array); axis++)
                *found++ = PyArray_DIM(array, axis);
        }
    } else {
        if (results) {
            Py_DECREF(results);
            PyErr_NoMemory();
        }
        PyObject **raised = ((kw_host *)report->host)->raised;
        if (raised[0])
            PyErr_Clear();
        else
            PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    }
    PyGILState_Release(state);
    return block != NULL;
}
#endif

#ifdef KW_DRAWS
/* The bitgen_t of a numpy.random.Generator, which keeps it alive. */
static void *kw_bit_generator(PyObject *generator)
{
    PyObject *bits = PyObject_GetAttrString(generator, "bit_generator");
    PyObject *capsule = bits ? PyObject_GetAttrString(bits, "capsule") : NULL;
    void *state = capsule ? PyCapsule_GetPointer(capsule, "BitGenerator") : NULL;
    Py_XDECREF(bits);
    Py_XDECREF(capsule);
    return state;
}
#endif
