/* Runs a pass over all the elements, on threads if there are enough.
 *
 * Arrays of one shape that lie alike in memory are read where they are. For all others, NumPy's
 * iterator broadcasts, orders the axes, and converts through its buffers what it must. */

enum {
    KW_FEWEST_WITHOUT_GIL = 32, /* As a fraction of the fewest for threads. */
    KW_SHARES = 32,             /* A reduction is cut into this many, however many threads run. */
    KW_WIDEST_PARTIAL = 8192,
    KW_MOST_THREADS = 256,
    KW_ITERATOR_FAILED = -1,
};

/* The context has these after the held arrays. */
enum { KW_THREADS = KW_POOL + 1 + KW_HELD, KW_IN_GENERAL };

typedef struct {
    const kw_pass *pass;
    const kw_numbers *numbers;
    int64_t size, step;
    char *data[KW_OPERANDS];
    /* Or else there is an iterator for each thread. */
    int iterator_count;
    NpyIter *iterators[KW_MOST_THREADS];
    atomic_bool is_taken[KW_MOST_THREADS];
    /* A reduction sees the elements as (outer, rows, width). It cuts up one of the last two. */
    int64_t outer, rows, width, chunks, stripes;
    char *totals;
} kw_work;

#define KW_COPY(size)                                                                             \
    case size:                                                                                    \
        for (; count; count--, to += to_stride, from += from_stride)                              \
            memcpy(to, from, size);                                                               \
        break;

static void kw_copy(char *to, npy_intp to_stride, const char *from, npy_intp from_stride,
                    int64_t count, int size)
{
    switch (size) { KW_COPY(1) KW_COPY(2) KW_COPY(4) KW_COPY(8) KW_COPY(16) }
}

/* `strides` is NULL if all elements are adjacent. The iterator could be asked to make them so, but
 * before NumPy 2.3 it does not always. */
static int kw_run_blocks(kw_work *work, char *const *start, const npy_intp *strides, int64_t first,
                         int64_t last, kw_tally *tally, kw_error *report)
{
    const kw_pass *pass = work->pass;
    _Alignas(64) char buffers[KW_OPERANDS][KW_BLOCK * 16];
    char *data[KW_OPERANDS], *terms = buffers[pass->inputs];
    int operands = pass->inputs + (tally ? 0 : pass->outputs);
    int64_t held = 0, origin = first;
    do { /* Even with no elements, a number may be out of range. */
        int64_t count = last - first < pass->block ? last - first : pass->block;
        data[pass->inputs] = terms + held * pass->sizes[pass->inputs];
        for (int k = 0; k < operands; k++) {
            int size = pass->sizes[k];
            bool is_adjacent = !strides || strides[k] == size;
            data[k] = is_adjacent ? start[k] + first * size : buffers[k];
            if (!is_adjacent && k < pass->inputs && (strides[k] || first == origin))
                kw_copy(data[k], size, start[k] + first * strides[k], strides[k], count, size);
        }
        int status = pass->strip(count, data, work->numbers, report);
        if (status)
            return status;
        for (int k = pass->inputs; k < operands; k++)
            if (data[k] == buffers[k])
                kw_copy(start[k] + first * strides[k], strides[k], data[k], pass->sizes[k], count,
                        pass->sizes[k]);
        first += count;
        if (tally && ((held += count) == KW_BLOCK || first == last)) {
            pass->fold(tally, terms, held);
            held = 0;
        }
    } while (first < last);
    return 0;
}

static int kw_run_span(kw_work *work, int64_t first, int64_t last, kw_tally *tally, kw_error *report)
{
    if (!work->iterator_count || !work->size)
        return kw_run_blocks(work, work->data, NULL, first, last, tally, report);
    int own = 0, status = KW_ITERATOR_FAILED;
    while (atomic_exchange(&work->is_taken[own], true))
        own = (own + 1) % work->iterator_count;
    NpyIter *iterator = work->iterators[own];
    char *why;
    NpyIter_IterNextFunc *next = NpyIter_GetIterNext(iterator, &why);
    if (next && NpyIter_ResetToIterIndexRange(iterator, first, last, &why)) {
        char **data = NpyIter_GetDataPtrArray(iterator);
        npy_intp *strides = NpyIter_GetInnerStrideArray(iterator);
        npy_intp *count = NpyIter_GetInnerLoopSizePtr(iterator);
        do
            status = kw_run_blocks(work, data, strides, 0, *count, tally, report);
        while (!status && next(iterator));
    }
    work->is_taken[own] = false;
    return status;
}

static int kw_map_task(void *shared, int piece, int64_t first, int64_t last, kw_error *report)
{
    kw_work *work = shared;
    int64_t end = last * work->step < work->size ? last * work->step : work->size;
    return kw_run_span(work, first * work->step, end, NULL, report);
}

static bool kw_uses_threads(const kw_work *work)
{
    return work->size > work->pass->fewest_for_threads;
}

/* Gives -1 with an exception set. */
static int kw_run_shares(PyObject *context, kw_work *work, kw_task *task, int64_t shares)
{
    kw_host host = {context};
    kw_error error = {&host};
    bool is_parallel = shares > 1 && kw_uses_threads(work);
    if (is_parallel) {
        host.pool = PyLong_AsVoidPtr(PyTuple_GET_ITEM(context, KW_POOL));
        long threads = PyLong_AsLong(PyTuple_GET_ITEM(context, KW_THREADS));
        for (int *count = &work->iterator_count; *count && *count < threads && *count < shares;) {
            work->is_taken[*count] = false;
            if (!(work->iterators[*count] = NpyIter_Copy(work->iterators[0])))
                return -1;
            ++*count;
        }
    }
    bool is_long = work->size > work->pass->fewest_for_threads / KW_FEWEST_WITHOUT_GIL;
    PyThreadState *saved = is_long ? PyEval_SaveThread() : NULL;
    int status = is_parallel ? kw_parallel(task, work, 0, shares, &error)
                             : task(work, 0, 0, shares, &error);
    if (saved)
        PyEval_RestoreThread(saved);
    if (status == KW_ITERATOR_FAILED)
        PyErr_NoMemory();
    else if (status)
        kw_tell(&host, 3, (int64_t[]){status, error.values[0], error.values[1]});
    return status ? -1 : 0;
}

static int kw_map(PyObject *context, kw_work *work)
{
    bool is_cut = kw_uses_threads(work);
    work->step = is_cut ? (work->pass->fewest_for_threads / 16 / KW_BLOCK + 1) * KW_BLOCK : work->size;
    return kw_run_shares(context, work, kw_map_task, is_cut ? (work->size - 1) / work->step + 1 : 1);
}

#if KW_HAS_REDUCTIONS
static void kw_begin(kw_tally *tally, char *totals, int64_t rows, int64_t width)
{
    tally->totals = totals;
    tally->rows = tally->rows_left = rows;
    tally->width = width;
    tally->column = tally->blocks = 0;
}

static int kw_fold_task(void *shared, int piece, int64_t first, int64_t last, kw_error *report)
{
    kw_work *work = shared;
    int64_t rows = work->rows, width = work->width, cuts = work->chunks * work->stripes;
    int64_t size = work->pass->sizes[work->pass->inputs];
    kw_tally tally;
    if (cuts == 1) {
        kw_begin(&tally, work->totals + first * width * size, rows, width);
        return kw_run_span(work, first * rows * width, last * rows * width, &tally, report);
    }
    int status = 0;
    for (int64_t share = first; share < last && !status; share++) {
        int64_t outer = share / cuts, cut = share % cuts, start = outer * rows * width;
        int64_t length = work->chunks > 1 ? rows : width;
        int64_t low = kw_piece_start(0, length, cut, cuts), high = kw_piece_start(0, length, cut + 1, cuts);
        if (work->chunks > 1) {
            kw_begin(&tally, work->totals + (cut * work->outer + outer) * width * size, high - low, width);
            status = kw_run_span(work, start + low * width, start + high * width, &tally, report);
            continue;
        }
        kw_begin(&tally, work->totals + (outer * width + low) * size, rows, high - low);
        for (int64_t row = 0; row < rows && !status; row++, start += width)
            status = kw_run_span(work, start + low, start + high, &tally, report);
    }
    return status;
}

/* There is at least one element. `totals` is `results`, unless the two differ in type. */
static int kw_reduce(PyObject *context, kw_work *work, char *totals, char *results)
{
    const kw_pass *pass = work->pass;
    int64_t count = work->outer * work->width;
    int64_t cuts = kw_uses_threads(work) && work->outer < KW_SHARES / 2 ? KW_SHARES / work->outer : 1;
    work->stripes = work->width > KW_WIDEST_PARTIAL ? cuts : 1;
    work->chunks = work->stripes > 1 ? 1 : cuts < work->rows ? cuts : work->rows;
    work->totals = work->chunks > 1 ? malloc(work->chunks * count * pass->sizes[pass->inputs]) : totals;
    if (!work->totals)
        return PyErr_NoMemory(), -1;
    int status = kw_run_shares(context, work, kw_fold_task, work->outer * work->chunks * work->stripes);
    if (!status && work->chunks > 1) {
        kw_tally tally;
        kw_begin(&tally, totals, work->chunks, count);
        pass->fold(&tally, work->totals, work->chunks * count);
    }
    if (work->chunks > 1)
        free(work->totals);
    if (!status)
        pass->finish(count, work->rows, totals, results);
    return status;
}
#endif

/* An output that is NULL is allocated. */
static int kw_open_iterator(kw_work *work, int count, PyArrayObject **operands, NPY_ORDER order)
{
    PyArray_Descr *types[KW_OPERANDS];
    npy_uint32 flags[KW_OPERANDS];
    for (int k = 0; k < count; k++) {
        types[k] = PyArray_DescrFromType(work->pass->types[k]);
        flags[k] = NPY_ITER_NBO | NPY_ITER_ALIGNED | NPY_ITER_OVERLAP_ASSUME_ELEMENTWISE;
        flags[k] |= k < work->pass->inputs ? NPY_ITER_READONLY
            : NPY_ITER_WRITEONLY | NPY_ITER_ALLOCATE | NPY_ITER_NO_SUBTYPE | NPY_ITER_NO_BROADCAST;
    }
    npy_uint32 how = NPY_ITER_EXTERNAL_LOOP | NPY_ITER_BUFFERED | NPY_ITER_GROWINNER | NPY_ITER_RANGED |
                     NPY_ITER_DELAY_BUFALLOC | NPY_ITER_ZEROSIZE_OK | NPY_ITER_COPY_IF_OVERLAP;
    NpyIter *iterator = NpyIter_AdvancedNew(count, operands, how, order, NPY_SAME_KIND_CASTING,
                                            flags, types, -1, NULL, NULL, 8 * KW_BLOCK);
    for (int k = 0; k < count; k++)
        Py_DECREF(types[k]);
    if (!iterator)
        return -1;
    work->iterators[0] = iterator;
    work->is_taken[0] = false;
    work->iterator_count = 1;
    work->size = NpyIter_GetIterSize(iterator);
    return 0;
}

static int kw_close_iterators(kw_work *work, int status)
{
    while (work->iterator_count)
        if (!NpyIter_Deallocate(work->iterators[--work->iterator_count]))
            status = -1;
    return status;
}
