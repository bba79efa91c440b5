/* The recorder as Python sees it.
 *
 * Python's functions are weak symbols, so that this file also loads into a program that has none.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "recorder.h"

#pragma weak PyModuleDef_Init
#pragma weak PyBool_FromLong
#pragma weak PyLong_FromLongLong
#pragma weak PyLong_FromUnsignedLongLong
#pragma weak PyLong_AsUnsignedLongLongMask
#pragma weak PyUnicode_DecodeFSDefaultAndSize
#pragma weak PyUnicode_FSConverter
#pragma weak PyBytes_AsString
#pragma weak PyTuple_New
#pragma weak PyTuple_SetItem
#pragma weak PyList_New
#pragma weak PyList_Append
#pragma weak PyDict_New
#pragma weak PyDict_Size
#pragma weak PyDict_GetItem
#pragma weak PyDict_SetItem
#pragma weak PyObject_GC_UnTrack
#pragma weak Py_IncRef
#pragma weak Py_DecRef
#pragma weak PyErr_Occurred
#pragma weak PyErr_Clear
#pragma weak PyGC_Disable
#pragma weak PyGC_Enable
#pragma weak PyGILState_GetThisThreadState
#pragma weak PyThreadState_GetFrame
#pragma weak PyFrame_GetBack
#pragma weak PyFrame_GetCode
#pragma weak PyFrame_GetGlobals
#pragma weak PyFrame_GetLasti
#pragma weak Py_AddPendingCall
#pragma weak PySys_AddAuditHook
#pragma weak PyObject_CallFunctionObjArgs
#pragma weak PyUnicode_FromString
#pragma weak PyUnicode_AsUTF8AndSize
#pragma weak PyTuple_GetItem
#pragma weak PySequence_Contains
#if PY_VERSION_HEX < 0x030D0000
#pragma weak _PyThreadState_UncheckedGet
#pragma weak _PyArg_ParseTuple_SizeT
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#else
#pragma weak PyThreadState_GetUnchecked
#pragma weak PyArg_ParseTuple
#endif

#define DEEPEST_STACK 24
#define MOST_STACKS 100000

/* By a stack's checksum: code, globals and instruction of each frame, innermost first. */
static PyObject *stacks;

bool is_python_thread(void) { return stacks && PyGILState_GetThisThreadState(); }

static bool take(PyObject *list, PyObject *item)
{
    bool fine = list && item && !PyList_Append(list, item);
    Py_DecRef(item);
    return fine;
}

/* Runs no Python code, so the caller's own locks are safe. */
static void note_stack(enum kind kind)
{
    PyThreadState *thread = stacks ? PyThreadState_GetUnchecked() : NULL;
    if (!thread || thread != PyGILState_GetThisThreadState() || PyErr_Occurred()) return;
    uint64_t whose = owner, sum = 0;
    owner = MUTED;
    bool collects = PyGC_Disable(), fine = true;
    PyObject *frames = PyList_New(0);
    PyFrameObject *frame = PyThreadState_GetFrame(thread);
    for (int depth = 0; frame && depth < DEEPEST_STACK; depth++) {
        PyObject *code = (PyObject *)PyFrame_GetCode(frame);
        uintptr_t where[] = {(uintptr_t)code, PyFrame_GetLasti(frame)};
        sum = hash(sum, where, sizeof where);
        fine &= take(frames, code);
        fine &= take(frames, PyFrame_GetGlobals(frame));
        fine &= take(frames, PyLong_FromLongLong(where[1]));
        PyFrameObject *back = PyFrame_GetBack(frame);
        Py_DecRef((PyObject *)frame);
        frame = back;
    }
    Py_DecRef((PyObject *)frame);
    PyObject *key = PyLong_FromLongLong(sum);
    if (!fine || !key) fine = false;
    else if (!PyDict_GetItem(stacks, key))
        fine = PyDict_Size(stacks) < MOST_STACKS && !PyDict_SetItem(stacks, key, frames);
    Py_DecRef(key);
    Py_DecRef(frames);
    PyErr_Clear();
    if (collects) PyGC_Enable();
    owner = whose;
    emit(&(struct event){fine ? kind : OVERFLOW, "stack", .number = sum});
}

void note_clock_in_python(void) { note_stack(CLOCK); }

static _Atomic bool is_place_pending;

static int note_place(void *unused)
{
    is_place_pending = false;
    if (owner) NOTE(note_stack(PLACE));
    return 0;
}

/* A thread that waits for the network has given up the interpreter, and cannot ask for its line. */
void note_place_soon(void)
{
    if (owner && stacks && is_watched_here() && !atomic_exchange(&is_place_pending, true) &&
        Py_AddPendingCall(note_place, NULL))
        is_place_pending = false;
}

static PyObject *start(PyObject *module, PyObject *unused)
{
    if (!open_log()) return PyBool_FromLong(false);
    if (!own.log->watchers++ && !ancestor_count) has_moved = false;
    epoch++;
    recording = true;
    redirect_libraries(false);
    return PyBool_FromLong(true);
}

static PyObject *stop(PyObject *module, PyObject *unused)
{
    if (is_watched_here() && !--own.log->watchers) recording = ancestor_count > 0;
    return PyBool_FromLong(is_watched_here());
}

static PyObject *set_owner(PyObject *module, PyObject *number)
{
    int64_t previous = owner;
    owner = PyLong_AsUnsignedLongLongMask(number);
    return PyLong_FromLongLong(previous);
}

static PyObject *get_owner(PyObject *module, PyObject *unused) { return PyLong_FromLongLong(owner); }

static PyObject *mark(PyObject *module, PyObject *unused)
{
    epoch++;
    return PyLong_FromLongLong(own.log ? own.log->head : 0);
}

static PyObject *note(PyObject *module, PyObject *arguments)
{
    int kind;
    long long number = 0;
    PyObject *text, *detail;
    if (!PyArg_ParseTuple(arguments, "iO&O&|L", &kind, PyUnicode_FSConverter, &text, PyUnicode_FSConverter, &detail, &number))
        return NULL;
    NOTE(emit(&(struct event){kind, PyBytes_AsString(text), PyBytes_AsString(detail), number}));
    Py_DecRef(text);
    Py_DecRef(detail);
    return PyBool_FromLong(true);
}

/* Takes the items. They hold no container, so the collector need not know of it. */
static PyObject *tuple_of(PyObject **items, int count)
{
    PyObject *tuple = PyTuple_New(count);
    bool whole = tuple;
    for (int i = 0; i < count; i++) whole &= items[i] != NULL;
    for (int i = 0; i < count; i++)
        if (whole) PyTuple_SetItem(tuple, i, items[i]);
        else Py_DecRef(items[i]);
    if (whole) PyObject_GC_UnTrack(tuple);
    else Py_DecRef(tuple);
    return whole ? tuple : NULL;
}

static void add_event(const struct record *record, uint64_t position, void *list)
{
    const struct status *it = &record->status;
    PyObject *stamp[] = {
        PyLong_FromUnsignedLongLong(it->device), PyLong_FromUnsignedLongLong(it->inode),
        PyLong_FromLongLong(it->size), PyLong_FromLongLong(it->modified), PyLong_FromLongLong(it->changed),
    };
    PyObject *fields[] = {
        PyLong_FromLongLong(position), PyLong_FromLongLong(record->kind),
        PyUnicode_DecodeFSDefaultAndSize(record->texts, record->text_length),
        PyUnicode_DecodeFSDefaultAndSize(record->texts + record->text_length, record->detail_length),
        PyLong_FromLongLong(record->number), PyLong_FromLongLong(it->mode), tuple_of(stamp, 5),
        PyLong_FromLongLong(record->owner), PyLong_FromLongLong(record->flags),
        PyLong_FromLongLong(record->flags & IN_CHILD ? record->process : 0),
    };
    if (!take(list, tuple_of(fields, 10))) {
        own.log->losses++;
        PyErr_Clear();
    }
}

static PyObject *drain(PyObject *module, PyObject *unused)
{
    PyObject *events = PyList_New(0);
    bool collects = PyGC_Disable(); /* A finalizer could come back here. */
    if (events && own.log) read_log(add_event, events);
    if (collects) PyGC_Enable();
    return events;
}

static PyObject *losses(PyObject *module, PyObject *unused) { return PyLong_FromLongLong(own.log ? own.log->losses : 0); }

static PyObject *checksum(PyObject *module, PyObject *arguments)
{
    PyObject *name;
    int is_folder;
    if (!PyArg_ParseTuple(arguments, "O&p", PyUnicode_FSConverter, &name, &is_folder)) return NULL;
    int64_t sum = 0;
    int descriptor;
    if (is_folder) {
        sum = checksum_of_folder(AT_FDCWD, PyBytes_AsString(name));
    } else if ((descriptor = open(PyBytes_AsString(name), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) >= 0) {
        sum = checksum_of_file(descriptor);
        close(descriptor);
    }
    Py_DecRef(name);
    return PyLong_FromLongLong(sum);
}

static PyObject *get_stacks(PyObject *module, PyObject *unused)
{
    if (!stacks) stacks = PyDict_New();
    Py_IncRef(stacks);
    return stacks;
}

static PyObject *audit_callback, *audited;

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && !strcmp(text + length - strlen(end), end);
}

/* Spares each open(), and all that happens between misses, a call of Python code. */
static int on_audit(const char *event, PyObject *arguments, void *unused)
{
    if (!WATCHING || (!is_watched_here() && is_preloaded)) return 0;
    PyObject *path = strcmp(event, "open") ? NULL : PyTuple_GetItem(arguments, 0);
    if (path && PyUnicode_Check(path)) {
        Py_ssize_t length;
        const char *text = PyUnicode_AsUTF8AndSize(path, &length);
        if (!text) PyErr_Clear();
        /* As JUDGED_BY_CALLER in file_hooks.py. */
        else if (!ends_with(text, length, ".py") && !ends_with(text, length, ".pyc") && !ends_with(text, length, "random")) return 0;
    }
    if (!strncmp(event, "sys._getframe", 13) || !strncmp(event, "object.", 7) || !strcmp(event, "builtins.id")) return 0;
    PyObject *name = PyUnicode_FromString(event);
    int outcome = name ? PySequence_Contains(audited, name) : -1;
    if (outcome > 0) {
        PyObject *result = PyObject_CallFunctionObjArgs(audit_callback, name, arguments, NULL);
        outcome = result ? 0 : -1;
        Py_DecRef(result);
    }
    Py_DecRef(name);
    return outcome;
}

static PyObject *add_audit_hook(PyObject *module, PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "OO", &audit_callback, &audited)) return NULL;
    Py_IncRef(audit_callback);
    Py_IncRef(audited);
    return PySys_AddAuditHook(on_audit, NULL) ? NULL : PyBool_FromLong(true);
}

static PyObject *is_inherited(PyObject *module, PyObject *unused) { return PyBool_FromLong(ancestor_count); }

static PyMethodDef methods[] = {
    {"start", start, METH_NOARGS}, {"stop", stop, METH_NOARGS}, {"set_owner", set_owner, METH_O},
    {"owner", get_owner, METH_NOARGS}, {"mark", mark, METH_NOARGS}, {"note", note, METH_VARARGS},
    {"drain", drain, METH_NOARGS}, {"losses", losses, METH_NOARGS}, {"checksum", checksum, METH_VARARGS},
    {"stacks", get_stacks, METH_NOARGS}, {"is_inherited", is_inherited, METH_NOARGS},
    {"add_audit_hook", add_audit_hook, METH_VARARGS}, {NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED}, /* Python holds one lock around start, stop and drain. */
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "keepwarm._observe._recorder", .m_methods = methods, .m_slots = slots,
};

PyMODINIT_FUNC PyInit__recorder(void) { return PyModuleDef_Init ? PyModuleDef_Init(&definition) : NULL; }
