/* A fused function's kw_call. It takes the arguments and then `out`, whose types have been checked.
 *
 * What takes several passes, or an axis, goes to on_c.py. That calls back for each pass, with the
 * arguments and then: the pass, its inputs, its outputs, and for a reduction its three lengths. */

static void kw_prepare(kw_work *work, const kw_pass *pass, const kw_numbers *numbers)
{
    work->pass = pass;
    work->numbers = numbers;
    work->iterator_count = 0;
    memset(work->data, 0, sizeof work->data);
}

/* Takes the references to the outputs. One that was made here and has no axes becomes a scalar. */
static PyObject *kw_results(int status, int count, PyArrayObject **made, PyArrayObject **given, bool as_tuple)
{
    PyObject *results = !status && as_tuple ? PyTuple_New(count) : NULL;
    for (int k = 0; k < count; k++) {
        if (status || (as_tuple && !results)) {
            Py_XDECREF(made[k]);
            continue;
        }
        PyObject *result = given[k] ? (PyObject *)made[k] : PyArray_Return(made[k]);
        if (!as_tuple)
            return result;
        PyTuple_SET_ITEM(results, k, result);
        if (!result)
            Py_CLEAR(results);
    }
    return results;
}

static PyObject *kw_map_any(PyObject *context, kw_work *work, PyArrayObject **operands, bool as_tuple)
{
    int inputs = work->pass->inputs, outputs = work->pass->outputs;
    if (kw_open_iterator(work, inputs + outputs, operands, NPY_KEEPORDER) < 0)
        return NULL;
    PyArrayObject *made[KW_RESULTS], **own = NpyIter_GetOperandArray(work->iterators[0]);
    for (int k = 0; k < outputs; k++)
        made[k] = (PyArrayObject *)Py_NewRef(operands[inputs + k] ? operands[inputs + k] : own[inputs + k]);
    int status = kw_close_iterators(work, kw_map(context, work));
    return kw_results(status, outputs, made, operands + inputs, as_tuple);
}

/* Gives the flags of the orders in which all the arrays can be read where they are, or 0. */
static int kw_common_order(const kw_pass *pass, int count, PyArrayObject **operands)
{
    int orders = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS;
    for (int k = 0; k < count; k++) {
        PyArrayObject *array = operands[k];
        if (!array)
            continue;
        if (!KW_ARRAYS || !PyArray_ISALIGNED(array) || !PyArray_ISNOTSWAPPED(array) ||
            PyArray_NDIM(array) != PyArray_NDIM(operands[0]))
            return 0;
        for (int axis = 0; axis < PyArray_NDIM(array); axis++)
            if (PyArray_DIM(array, axis) != PyArray_DIM(operands[0], axis))
                return 0;
        orders &= PyArray_FLAGS(array);
        if (k < KW_ARRAYS)
            continue;
        if (pass->fold || !PyArray_ISWRITEABLE(array) || PyArray_TYPE(array) != pass->types[k])
            return 0;
        for (int other = 0; other < KW_ARRAYS; other++) {
            bool is_same = PyArray_DATA(operands[other]) == PyArray_DATA(array) &&
                           pass->sizes[other] == pass->sizes[k];
            if (!is_same && kw_overlap(operands[other], array))
                return 0;
        }
    }
    return orders;
}

static PyObject *kw_run_alike(PyObject *context, kw_work *work, PyArrayObject **operands, int orders)
{
    int rank = KW_ARRAYS ? PyArray_NDIM(operands[0]) : 0, status = 0;
    npy_intp *shape = KW_ARRAYS ? PyArray_DIMS(operands[0]) : NULL;
    PyArrayObject *made[KW_RESULTS] = {NULL}, **given = operands + KW_ARRAYS;
    for (int k = 0; k < KW_ARRAYS; k++)
        work->data[k] = PyArray_BYTES(operands[k]);
#if KW_HAS_REDUCTIONS
    _Alignas(16) char total[16];
    work->outer = work->width = 1;
    work->rows = work->size;
    made[0] = (PyArrayObject *)PyArray_SimpleNew(0, NULL, work->pass->result_type);
    status = made[0] ? kw_reduce(context, work, total, PyArray_BYTES(made[0])) : -1;
#else
    for (int k = 0; k < KW_RESULTS && !status; k++) {
        made[k] = (PyArrayObject *)(given[k] ? Py_NewRef(given[k])
            : PyArray_New(&PyArray_Type, rank, shape, work->pass->types[KW_ARRAYS + k], NULL, NULL,
                          0, !(orders & NPY_ARRAY_C_CONTIGUOUS), NULL));
        if (made[k])
            work->data[KW_ARRAYS + k] = PyArray_BYTES(made[k]);
        else
            status = -1;
    }
    status = status ? status : kw_map(context, work);
#endif
    return kw_results(status, KW_RESULTS, made, given, KW_IS_TUPLE);
}

static void kw_unpack(PyObject *given, int count, PyArrayObject **arrays)
{
    for (int k = 0; k < count; k++) {
        PyObject *each = PyTuple_Check(given) ? PyTuple_GET_ITEM(given, k) : given;
        arrays[k] = each == Py_None ? NULL : (PyArrayObject *)each;
    }
}

static PyObject *kw_run_pass(PyObject *context, kw_work *work, PyObject *const *request)
{
    PyArrayObject *operands[KW_OPERANDS];
    int inputs = work->pass->inputs;
    kw_unpack(request[0], inputs, operands);
#if KW_HAS_REDUCTIONS
    if (work->pass->fold) {
        PyArrayObject *outputs[2];
        kw_unpack(request[1], 2, outputs);
        work->outer = PyLong_AsLongLong(request[2]);
        work->rows = PyLong_AsLongLong(request[3]);
        work->width = PyLong_AsLongLong(request[4]);
        work->size = work->outer * work->rows * work->width;
        for (int k = 0; k < inputs; k++)
            work->data[k] = PyArray_BYTES(operands[k]);
        bool are_alike = kw_common_order(work->pass, inputs, operands) & NPY_ARRAY_C_CONTIGUOUS;
        if (!are_alike && kw_open_iterator(work, inputs, operands, NPY_CORDER) < 0)
            return NULL;
        int status = kw_reduce(context, work, PyArray_BYTES(outputs[0]), PyArray_BYTES(outputs[1]));
        return kw_close_iterators(work, status) ? NULL : Py_NewRef(Py_None);
    }
#endif
    kw_unpack(request[1], work->pass->outputs, operands + inputs);
    return kw_map_any(context, work, operands, true);
}

static PyObject *kw_call(PyObject *context, PyObject *const *args, Py_ssize_t count)
{
    PyArrayObject *operands[KW_OPERANDS];
    kw_numbers numbers;
    kw_work work;
    kw_gather(context, args, operands, &numbers);
    if (PyErr_Occurred())
        return NULL;
    if (count > KW_ARGUMENTS + 1) {
        kw_prepare(&work, &kw_passes[PyLong_AsLong(args[KW_ARGUMENTS])], &numbers);
        return kw_run_pass(context, &work, args + KW_ARGUMENTS + 1);
    }
    PyObject *out = args[KW_ARGUMENTS];
    bool out_fits = out == Py_None || (PyTuple_Check(out) ? PyTuple_GET_SIZE(out) : 1) == KW_RESULTS;
    if (KW_WHOLE_PASS < 0 || !out_fits)
        goto in_general;
    kw_unpack(out, KW_RESULTS, operands + KW_ARRAYS);
    kw_prepare(&work, &kw_passes[KW_WHOLE_PASS], &numbers);
    int orders = kw_common_order(work.pass, KW_OPERANDS, operands);
    work.size = KW_ARRAYS ? PyArray_SIZE(operands[0]) : 1;
    if (orders && (work.size || !KW_HAS_REDUCTIONS))
        return kw_run_alike(context, &work, operands, orders);
    if (KW_TAKES_ANY_SHAPES && !KW_HAS_REDUCTIONS)
        return kw_map_any(context, &work, operands, KW_IS_TUPLE);
in_general:
    return PyObject_Vectorcall(PyTuple_GET_ITEM(context, KW_IN_GENERAL), args, count, NULL);
}
