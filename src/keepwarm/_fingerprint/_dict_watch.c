/* Tells which of many dicts have changed, without looking at what they hold. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

static PyObject *changed_ids;

static int note(PyObject *dict)
{
    PyObject *id = PyLong_FromVoidPtr(dict);
    int status = id ? PySet_Add(changed_ids, id) : -1;
    Py_XDECREF(id);
    return status;
}

#if PY_VERSION_HEX >= 0x030C0000

static int watcher;

static int on_event(PyDict_WatchEvent event, PyObject *dict, PyObject *key, PyObject *value)
{
    return event == PyDict_EVENT_DEALLOCATED ? 0 : note(dict);
}

static int start(void) { return watcher = PyDict_AddWatcher(on_event); }
static int add(PyObject *dict) { return PyDict_Watch(watcher, dict); }
static int compare_versions(void) { return 0; }

#else /* There are no watchers yet, but each change gives a dict a new version. */

typedef struct {
    PyDictObject *dict;
    uint64_t version;
} Watched;

static Watched *watched;
static size_t count, capacity;

static int start(void) { return 0; }

static int add(PyObject *dict)
{
    if (count == capacity) {
        Watched *more = PyMem_Realloc(watched, (2 * capacity + 64) * sizeof *watched);
        if (!more) {
            PyErr_NoMemory();
            return -1;
        }
        watched = more;
        capacity = 2 * capacity + 64;
    }
    PyDictObject *held = (PyDictObject *)Py_NewRef(dict);
    watched[count++] = (Watched){held, held->ma_version_tag};
    return 0;
}

static int compare_versions(void)
{
    for (size_t i = 0; i < count; i++) {
        if (watched[i].version != watched[i].dict->ma_version_tag) {
            if (note((PyObject *)watched[i].dict) < 0)
                return -1;
            watched[i].version = watched[i].dict->ma_version_tag;
        }
    }
    return 0;
}

#endif

static PyObject *watch(PyObject *module, PyObject *dict)
{
    if (!PyDict_Check(dict))
        return PyErr_Format(PyExc_TypeError, "watch() takes a dict");
    return add(dict) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *changed(PyObject *module, PyObject *unused)
{
    return compare_versions() < 0 ? NULL : Py_NewRef(changed_ids);
}

static PyMethodDef methods[] = {
    {"watch", watch, METH_O, "Watch a dict from now on."},
    {"changed", changed, METH_NOARGS, "The one set of the ids of those that have changed."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_dict_watch", NULL, -1, methods};

PyMODINIT_FUNC PyInit__dict_watch(void)
{
    if (!(changed_ids = PySet_New(NULL)) || start() < 0)
        return NULL;
    return PyModule_Create(&definition);
}
