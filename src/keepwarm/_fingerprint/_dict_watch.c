/* The quick half of the search for patches: dict_watch.py says what these functions do. */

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

/* As in dict_watch.py. */
enum { USERS, FOREIGN, STANDARD, OWN, REQUIRED };
enum { DEEPEST = 5, LARGEST_WATCHED = 1000 };

typedef struct {
    PyObject *module, *authors, *readers, *suspects, *partial;
} Search;

/* Gives the name of the module that reads the dict, which is the first that came to it. */
static PyObject *watch_for(Search *search, PyObject *dict)
{
    PyObject *id = PyLong_FromVoidPtr(dict);
    if (!id)
        return NULL;
    PyObject *reader = PyDict_GetItemWithError(search->readers, id);
    if (!reader && !PyErr_Occurred()) {
        reader = PyTuple_Pack(2, search->module, dict);
        int failed = !reader || PyDict_SetItem(search->readers, id, reader) < 0 || add(dict) < 0;
        Py_XDECREF(reader);
        reader = failed ? NULL : reader;
    }
    Py_DECREF(id);
    return reader ? PyTuple_GET_ITEM(reader, 0) : NULL;
}

static PyObject *dunder_name, *dunder_module, *dunder_builtins, *dunder_spec;

/* The methods of named tuples and the classes of nanobind name a module that does not exist. */
static int has_a_module(PyObject *code, PyObject *name)
{
    if (PyFunction_Check(code))
        return PyDict_GetItem(PyFunction_GET_GLOBALS(code), dunder_spec) != NULL;
    return PyDict_GetItem(PyImport_GetModuleDict(), name) != NULL;
}

/* Of a function or a class. -1 on an error. */
static int author_of(Search *search, PyObject *code)
{
    PyObject *module;
    if (PyFunction_Check(code))
        module = PyDict_GetItem(PyFunction_GET_GLOBALS(code), dunder_name);
    else if (PyType_HasFeature((PyTypeObject *)code, Py_TPFLAGS_HEAPTYPE))
        module = PyDict_GetItem(((PyTypeObject *)code)->tp_dict, dunder_module);
    else
        return STANDARD;
    if (!module || !PyUnicode_CheckExact(module))
        return REQUIRED;
    Py_INCREF(module);
    PyObject *author = PyObject_GetItem(search->authors, module);
    int found = author ? (int)PyLong_AsLong(author) : -1;
    if (found == USERS && !has_a_module(code, module))
        found = REQUIRED;
    Py_DECREF(module);
    Py_XDECREF(author);
    return found;
}

static int may_hold_users_code(Search *search, PyObject *value, int depth);

/* Takes over a reference to a list or a tuple, which may be NULL. */
static int any_may_hold(Search *search, PyObject *members, int depth)
{
    int found = members ? 0 : -1;
    for (Py_ssize_t i = 0; !found && i < PySequence_Fast_GET_SIZE(members); i++) {
        PyObject *member = PySequence_Fast_GET_ITEM(members, i);
        member = Py_XNewRef(PyCell_Check(member) ? PyCell_GET(member) : member);
        found = member ? may_hold_users_code(search, member, depth) : 0;
        Py_XDECREF(member);
    }
    Py_XDECREF(members);
    return found;
}

static int dict_may_hold(Search *search, PyObject *dict, int depth)
{
    if (PyDict_GetItem(dict, dunder_builtins) || dict == PyImport_GetModuleDict())
        return 0;
    if (PyDict_GET_SIZE(dict) <= LARGEST_WATCHED && !watch_for(search, dict))
        return -1;
    return any_may_hold(search, PyDict_Values(dict), depth);
}

static int collect(PyObject *member, void *list) { return PyList_Append(list, member); }

static int may_hold_users_code(Search *search, PyObject *value, int depth)
{
    PyTypeObject *kind = Py_TYPE(value);
    if ((!PyType_IS_GC(kind) && !PyType_HasFeature(kind, Py_TPFLAGS_HEAPTYPE))
        || PyModule_Check(value) || PyCFunction_Check(value))
        return 0;
    int is_code = PyFunction_Check(value) || PyType_Check(value);
    int author = author_of(search, is_code ? value : (PyObject *)kind);
    if (author <= USERS || (is_code && author == FOREIGN && !depth))
        return author < 0 ? -1 : 1;
    if (depth++ == DEEPEST || PyType_Check(value))
        return 0;
    if (PyFunction_Check(value)) {
        PyObject *cells = PyFunction_GET_CLOSURE(value);
        PyObject *dict = ((PyFunctionObject *)value)->func_dict;
        int found = cells ? any_may_hold(search, Py_NewRef(cells), depth) : 0;
        return found || !dict ? found : any_may_hold(search, PyDict_Values(dict), depth);
    }
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value))
        return any_may_hold(search, Py_NewRef(value), depth);
    if (PyDict_Check(value))
        return dict_may_hold(search, value, depth);
    if (PyMethod_Check(value))
        return may_hold_users_code(search, PyMethod_GET_FUNCTION(value), depth);
    if (kind == &PyProperty_Type || kind == &PyStaticMethod_Type || kind == &PyClassMethod_Type
        || kind == &PyDictProxy_Type || (PyObject *)kind == search->partial) {
        PyObject *held = PyList_New(0);
        if (held && kind->tp_traverse(value, collect, held))
            Py_CLEAR(held);
        return any_may_hold(search, held, depth);
    }
    if (author == STANDARD || depth > 2 || !kind->tp_dictoffset)
        return 0;
    PyObject *dict = PyObject_GenericGetDict(value, NULL);
    int found = dict && PyDict_Check(dict) ? dict_may_hold(search, dict, depth) : 0;
    if (!dict)
        PyErr_Clear();
    Py_XDECREF(dict);
    return found;
}

/* `owner` is the module's name, or one of its classes. */
static int search_in(Search *search, PyObject *owner, PyObject *members, int nesting)
{
    PyObject *reader = watch_for(search, members);
    if (!reader || (nesting && PyUnicode_Compare(reader, search->module)))
        return reader ? 0 : -1;
    PyObject *items = PyDict_Items(members);
    int status = items ? 0 : -1;
    for (Py_ssize_t i = 0; status >= 0 && i < PyList_GET_SIZE(items); i++) {
        PyObject *name = PyTuple_GET_ITEM(PyList_GET_ITEM(items, i), 0);
        PyObject *value = PyTuple_GET_ITEM(PyList_GET_ITEM(items, i), 1);
        if (name == dunder_builtins)
            continue;
        if ((status = may_hold_users_code(search, value, 0)) > 0) {
            PyObject *suspect = PyTuple_Pack(3, owner, name, value);
            status = suspect ? PyList_Append(search->suspects, suspect) : -1;
            Py_XDECREF(suspect);
        } else if (!status && PyType_Check(value) && nesting < 2 && value != owner) {
            PyTypeObject *cls = (PyTypeObject *)value;
            int is_mutable = !PyType_HasFeature(cls, Py_TPFLAGS_IMMUTABLETYPE);
            int author = is_mutable ? author_of(search, value) : REQUIRED;
            status = author == OWN ? search_in(search, value, cls->tp_dict, nesting + 1) : author;
        }
    }
    Py_XDECREF(items);
    return status < 0 ? -1 : 0;
}

static PyObject *suspects_in(PyObject *module, PyObject *args)
{
    Search search;
    PyObject *members;
    if (!PyArg_ParseTuple(args, "UO!OO!O", &search.module, &PyDict_Type, &members, &search.authors,
                          &PyDict_Type, &search.readers, &search.partial)
        || !(search.suspects = PyList_New(0)))
        return NULL;
    /* Its many short-lived lists would set off collections of all that the libraries hold. */
    int collects = PyGC_Disable();
    if (search_in(&search, search.module, members, 0) < 0)
        Py_CLEAR(search.suspects);
    if (collects)
        PyGC_Enable();
    return search.suspects;
}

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
    {"suspects_in", suspects_in, METH_VARARGS, "The members of a module that may be patches."},
    {"watch", watch, METH_O, "Watch a dict from now on."},
    {"changed", changed, METH_NOARGS, "The one set of the ids of those that have changed."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_dict_watch", NULL, -1, methods};

PyMODINIT_FUNC PyInit__dict_watch(void)
{
    if (!(changed_ids = PySet_New(NULL)) || !(dunder_name = PyUnicode_InternFromString("__name__"))
        || !(dunder_module = PyUnicode_InternFromString("__module__"))
        || !(dunder_spec = PyUnicode_InternFromString("__spec__"))
        || !(dunder_builtins = PyUnicode_InternFromString("__builtins__")) || start() < 0)
        return NULL;
    return PyModule_Create(&definition);
}
