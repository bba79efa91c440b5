/* Picks a compiled entry by the shape of a call. portable.py is the same in Python, and says
 * what each method promises. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MAX_ENTRIES = 256, MAX_WORDS = 128 };

/* The heads of NumPy's structures, the same in NumPy 1 and 2. Declared here so that building
 * needs no NumPy. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, code, byteorder, unused;
    int number;
} Dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    Dtype *dtype;
    int flags;
} Array;

enum {
    ARRAY_FLAGS = 0x1 | 0x2 | 0x100 | 0x400, /* C order, Fortran order, aligned, writeable */
    FIRST_NON_NUMERIC_DTYPE = 17,
};

static PyTypeObject *array_type; /* NULL until NumPy is seen to be loaded */
static PyObject *resolve_name, *hold_name;

typedef struct {
    uintptr_t words[MAX_WORDS];
    Py_ssize_t size;
    PyObject *owners; /* If not NULL, a list that gets each object whose address is a word. */
} Shape;

/* These give 0 where the shape is too large, or where an exception is set. */

static inline int add_word(Shape *shape, uintptr_t word)
{
    if (shape->size == MAX_WORDS)
        return 0;
    shape->words[shape->size++] = word;
    return 1;
}

static inline int add_identity(Shape *shape, void *object)
{
    if (shape->owners && PyList_Append(shape->owners, object) < 0)
        return 0;
    return add_word(shape, (uintptr_t)object);
}

static int add_value(Shape *shape, PyObject *value)
{
    PyTypeObject *type = Py_TYPE(value);
    if (!add_identity(shape, type))
        return 0;
    if (type == &PyFloat_Type)
        return 1;
    if (type == &PyLong_Type) {
        int overflow;
        PyLong_AsLongLongAndOverflow(value, &overflow);
        return add_word(shape, overflow != 0);
    }
    if (PyTuple_Check(value)) {
        if (!add_word(shape, PyTuple_GET_SIZE(value)))
            return 0;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
            if (!add_value(shape, PyTuple_GET_ITEM(value, i)))
                return 0;
        return 1;
    }
    if (array_type && PyObject_TypeCheck(value, array_type)) {
        Array *array = (Array *)value;
        Dtype *dtype = array->dtype;
        int plain = dtype->number >= 0 && dtype->number < FIRST_NON_NUMERIC_DTYPE &&
                    (dtype->byteorder == '=' || dtype->byteorder == '|');
        return (plain ? add_word(shape, dtype->number) : add_identity(shape, dtype)) &&
               add_word(shape, (uintptr_t)array->rank << 16 | (array->flags & ARRAY_FLAGS));
    }
    return 1;
}

static int measure(Shape *shape, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    shape->size = 0;
    add_word(shape, (uintptr_t)count << 16 | named);
    for (Py_ssize_t i = 0; i < named; i++)
        if (!add_identity(shape, PyTuple_GET_ITEM(keywords, i)))
            return 0;
    for (Py_ssize_t i = 0; i < count + named; i++)
        if (!add_value(shape, args[i]))
            return 0;
    return 1;
}

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *table; /* A list of tuples, laid out as below. */
    PyObject *guards; /* NULL, or a tuple: the Guards, then its lists, laid out as below. */
} Dispatcher;

enum { GUARDS_SELF, GUARDS_ITEMS, GUARDS_ATTRIBUTES, GUARDS_CELLS, GUARDS_SIZES, GUARDS_MEMBERS,
       GUARDS_CONTENTS, GUARDS_UNBOUND };

/* Guards.hold() for bindings, which is all that most functions have. Any doubt gives 0, and the
 * subclass then asks the Guards themselves. */
static int bindings_hold(PyObject *guards)
{
    PyObject *unbound = PyTuple_GET_ITEM(guards, GUARDS_UNBOUND);
    for (int kind = GUARDS_ITEMS; kind <= GUARDS_SIZES; kind++) {
        PyObject *rows = PyTuple_GET_ITEM(guards, kind);
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(rows); i++) {
            PyObject *row = PyTuple_GET_ITEM(rows, i), *found;
            PyObject *holder = PyTuple_GET_ITEM(row, 0), *second = PyTuple_GET_ITEM(row, 1);
            if (kind == GUARDS_SIZES) {
                if (PyObject_Size(holder) != PyLong_AsSsize_t(second))
                    return 0;
                continue;
            }
            if (kind == GUARDS_CELLS) {
                found = PyCell_GET(holder);
            } else if (kind == GUARDS_ITEMS && PyDict_CheckExact(holder)) {
                found = PyDict_GetItemWithError(holder, second);
            } else {
                found = kind == GUARDS_ITEMS ? PyObject_GetItem(holder, second)
                                             : PyObject_GetAttr(holder, second);
                PyErr_Clear();
                Py_XDECREF(found); /* Only its address is used. */
            }
            if ((found ? found : unbound) != PyTuple_GET_ITEM(row, PyTuple_GET_SIZE(row) - 1))
                return 0;
        }
    }
    return 1;
}

/* Whether each container still has the very objects that it had. */
static int members_hold(PyObject *guards)
{
    PyObject *rows = PyTuple_GET_ITEM(guards, GUARDS_MEMBERS);
    int hold = 1;
    for (Py_ssize_t i = 0; hold && i < PyTuple_GET_SIZE(rows); i++) {
        PyObject *row = PyTuple_GET_ITEM(rows, i), *members = PyTuple_GET_ITEM(row, 1);
        PyObject *iterator = PyObject_GetIter(PyTuple_GET_ITEM(row, 0));
        hold = iterator != NULL;
        /* One step more than there were members, which must find the end. */
        for (Py_ssize_t k = 0; hold && k <= PyTuple_GET_SIZE(members); k++) {
            PyObject *found = PyIter_Next(iterator);
            hold = found == (k < PyTuple_GET_SIZE(members) ? PyTuple_GET_ITEM(members, k) : NULL);
            Py_XDECREF(found);
        }
        Py_XDECREF(iterator);
    }
    return hold;
}

/* Gives -1 with an exception set. */
static int guards_hold(PyObject *guards)
{
    Py_INCREF(guards); /* Python code may run, and forget them. */
    int hold;
    if (PyTuple_GET_SIZE(PyTuple_GET_ITEM(guards, GUARDS_CONTENTS))) {
        PyObject *verdict = PyObject_CallMethodNoArgs(PyTuple_GET_ITEM(guards, GUARDS_SELF),
                                                      hold_name);
        hold = verdict == Py_True;
        Py_XDECREF(verdict);
    } else {
        hold = bindings_hold(guards) && members_hold(guards);
    }
    Py_DECREF(guards);
    return PyErr_Occurred() ? -1 : hold;
}

static int dispatcher_clear(PyObject *self)
{
    PyObject *table = ((Dispatcher *)self)->table, *guards = ((Dispatcher *)self)->guards;
    ((Dispatcher *)self)->table = ((Dispatcher *)self)->guards = NULL;
    Py_XDECREF(table);
    Py_XDECREF(guards);
    return 0;
}

enum { ENTRY_WORDS, ENTRY_TARGET, ENTRY_ORDER, ENTRY_OWNERS };

static PyObject *find(Dispatcher *self, const Shape *shape)
{
    Py_ssize_t bytes = shape->size * (Py_ssize_t)sizeof(uintptr_t);
    for (Py_ssize_t i = 0; self->table && i < PyList_GET_SIZE(self->table); i++) {
        PyObject *entry = PyList_GET_ITEM(self->table, i);
        PyObject *words = PyTuple_GET_ITEM(entry, ENTRY_WORDS);
        if (PyBytes_GET_SIZE(words) == bytes &&
            memcmp(PyBytes_AS_STRING(words), shape->words, bytes) == 0)
            return entry;
    }
    return NULL;
}

static PyObject *call_entry(PyObject *entry, PyObject *const *args, size_t nargsf,
                            PyObject *keywords)
{
    PyObject *target = PyTuple_GET_ITEM(entry, ENTRY_TARGET);
    PyObject *order = PyTuple_GET_ITEM(entry, ENTRY_ORDER);
    if (order == Py_None)
        return PyObject_Vectorcall(target, args, nargsf, keywords);

    PyObject *ordered = PyTuple_New(PyTuple_GET_SIZE(order));
    if (!ordered)
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(order); i++) {
        Py_ssize_t index = PyLong_AsSsize_t(PyTuple_GET_ITEM(order, i));
        PyTuple_SET_ITEM(ordered, i, Py_NewRef(index < 0 ? Py_None : args[index]));
    }
    PyObject *result = PyObject_Call(target, ordered, NULL);
    Py_DECREF(ordered);
    return result;
}

static PyObject *dispatcher_call(PyObject *self, PyObject *const *args, size_t nargsf,
                                 PyObject *keywords)
{
    Shape shape;
    shape.owners = NULL;
    PyObject *result, *entry = NULL;
    int hold = ((Dispatcher *)self)->guards ? guards_hold(((Dispatcher *)self)->guards) : 1;
    if (hold < 0)
        return NULL;
    if (!hold)
        dispatcher_clear(self);
    if (measure(&shape, args, PyVectorcall_NARGS(nargsf), keywords))
        entry = find((Dispatcher *)self, &shape);
    if (entry) {
        Py_INCREF(entry); /* The target may release the GIL, and the table be cleared. */
        result = call_entry(entry, args, nargsf, keywords);
        Py_DECREF(entry);
        return result;
    }
    PyObject *resolve = PyObject_GetAttr(self, resolve_name);
    if (!resolve)
        return NULL;
    result = PyObject_Vectorcall(resolve, args, nargsf, keywords);
    Py_DECREF(resolve);
    return result;
}

static int look_for_numpy(void)
{
    PyObject *numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
    if (array_type || !numpy || numpy == Py_None)
        return 0;
    array_type = (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray");
    return array_type ? 0 : -1;
}

static int check_order(PyObject *order, Py_ssize_t given)
{
    if (order == Py_None)
        return 0;
    if (!PyTuple_Check(order)) {
        PyErr_SetString(PyExc_TypeError, "order must be a tuple or None");
        return -1;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(order); i++) {
        Py_ssize_t index = PyLong_AsSsize_t(PyTuple_GET_ITEM(order, i));
        if (index == -1 && PyErr_Occurred())
            return -1;
        if (index < -1 || index >= given) {
            PyErr_SetString(PyExc_IndexError,
                            "order names an argument that the call does not have");
            return -1;
        }
    }
    return 0;
}

static PyObject *dispatcher_remember(PyObject *object, PyObject *const *args, Py_ssize_t count,
                                     PyObject *keywords)
{
    Dispatcher *self = (Dispatcher *)object;
    if (count < 2) {
        PyErr_SetString(PyExc_TypeError, "_remember() takes a target and an order");
        return NULL;
    }
    Py_ssize_t given = count - 2 + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    if (check_order(args[1], given) < 0 || look_for_numpy() < 0)
        return NULL;
    if (!self->table && !(self->table = PyList_New(0)))
        return NULL;

    Shape shape;
    if (!(shape.owners = PyList_New(0)))
        return NULL;
    if (measure(&shape, args + 2, count - 2, keywords) && !find(self, &shape) &&
        PyList_GET_SIZE(self->table) < MAX_ENTRIES) {
        Py_ssize_t bytes = shape.size * (Py_ssize_t)sizeof(uintptr_t);
        PyObject *entry =
            Py_BuildValue("y#OOO", (char *)shape.words, bytes, args[0], args[1], shape.owners);
        if (entry) {
            PyList_Append(self->table, entry);
            Py_DECREF(entry);
        }
    }
    Py_DECREF(shape.owners);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *dispatcher_forget(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    dispatcher_clear(self);
    Py_RETURN_NONE;
}

static PyObject *dispatcher_guard(PyObject *object, PyObject *guards)
{
    Dispatcher *self = (Dispatcher *)object;
    if (self->guards && PyTuple_GET_ITEM(self->guards, GUARDS_SELF) == guards)
        Py_RETURN_NONE;
    PyObject *module = PyImport_ImportModule("keepwarm._native.guards");
    PyObject *flat = module ? PyObject_CallMethod(module, "flatten", "(O)", guards) : NULL;
    Py_XDECREF(module);
    if (!flat)
        return NULL;
    dispatcher_clear(object);
    Py_XSETREF(self->guards, flat);
    Py_RETURN_NONE;
}

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                                PyObject *Py_UNUSED(kwargs))
{
    /* Before 3.12, a subclass written in Python does not inherit the flag. */
    if (type->tp_call == PyVectorcall_Call)
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    Dispatcher *self = (Dispatcher *)type->tp_alloc(type, 0);
    if (self)
        self->vectorcall = dispatcher_call;
    return (PyObject *)self;
}

static int dispatcher_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Dispatcher *)self)->table);
    Py_VISIT(((Dispatcher *)self)->guards);
    return 0;
}

static void dispatcher_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    dispatcher_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef dispatcher_methods[] = {
    {"_remember", (PyCFunction)(void (*)(void))dispatcher_remember,
     METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_guard", dispatcher_guard, METH_O, NULL},
    {"_forget", dispatcher_forget, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject dispatcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "keepwarm._native._dispatch.Dispatcher",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = dispatcher_new,
    .tp_dealloc = dispatcher_dealloc,
    .tp_traverse = dispatcher_traverse,
    .tp_clear = dispatcher_clear,
    .tp_methods = dispatcher_methods,
};

static PyObject *constants, *read_unknown;

static PyObject *read_constant(const char *data, int size, const void *tag)
{
    PyObject *address = PyLong_FromVoidPtr((void *)data);
    if (!address)
        return NULL;
    PyObject *value = Py_XNewRef(PyDict_GetItemWithError(constants, address));
    if (!value && !PyErr_Occurred()) {
        value = PyObject_CallFunction(read_unknown, "y#N", data, (Py_ssize_t)size,
                                      PyLong_FromVoidPtr((void *)tag));
        if (value && PyDict_SetItem(constants, address, value) < 0)
            Py_CLEAR(value);
    }
    Py_DECREF(address);
    return value;
}

static PyObject *constant_reader(PyObject *Py_UNUSED(module), PyObject *read)
{
    Py_XSETREF(read_unknown, Py_NewRef(read));
    return PyLong_FromSize_t((size_t)read_constant);
}

static PyMethodDef module_methods[] = {
    {"constant_reader", constant_reader, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "keepwarm._native._dispatch",
    .m_size = -1,
    .m_methods = module_methods,
};

PyMODINIT_FUNC PyInit__dispatch(void)
{
    if (!(resolve_name = PyUnicode_InternFromString("_resolve")) ||
        !(hold_name = PyUnicode_InternFromString("hold")) || !(constants = PyDict_New()))
        return NULL;
    PyObject *module = PyModule_Create(&module_definition);
    if (module && PyModule_AddType(module, &dispatcher_type) < 0)
        Py_CLEAR(module);
    return module;
}
