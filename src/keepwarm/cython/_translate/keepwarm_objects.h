/* What generated Cython calls to read names, index objects and report errors.
 *
 * A line that begins with //: is a declaration for Cython. A module gets those that it uses.
 * `functions` is the tuple of Python functions that the module was compiled from. */

#include <Python.h>
#include <frameobject.h>
#include <pthread.h>
#include <string.h>

#define KW_INLINE static inline __attribute__((always_inline, unused))
#define KW_COLD static __attribute__((noinline, cold, unused))
#define KW_RARE(condition) __builtin_expect(!!(condition), 0)
#define KW_FUNCTION(functions, number) ((PyFunctionObject *)PyTuple_GET_ITEM(functions, number))

KW_COLD PyObject *kw_no_name(const char *format, PyObject *name)
{
    PyObject *message = PyUnicode_FromFormat(format, name);
    PyObject *error = PyObject_CallFunction(PyExc_NameError, "N", message);
    if (error && PyObject_SetAttrString(error, "name", name) == 0)
        PyErr_SetObject(PyExc_NameError, error);
    Py_XDECREF(error);
    return NULL;
}

KW_INLINE PyObject *kw_look_up(PyObject *names, PyObject *name)
{
    if (PyDict_CheckExact(names))
        return Py_XNewRef(PyDict_GetItemWithError(names, name));
    PyObject *found = PyObject_GetItem(names, name);
    if (!found && PyErr_ExceptionMatches(PyExc_KeyError))
        PyErr_Clear();
    return found;
}

//: object kw_global(object functions, int number, object name)
static __attribute__((unused)) PyObject *kw_global(PyObject *functions, int number, PyObject *name)
{
    PyObject *found = kw_look_up(KW_FUNCTION(functions, number)->func_globals, name);
    if (!found && !PyErr_Occurred())
        found = kw_look_up(KW_FUNCTION(functions, number)->func_builtins, name);
    return found || PyErr_Occurred() ? found : kw_no_name("name '%U' is not defined", name);
}

//: object kw_globals(object functions, int number)
#define kw_globals(functions, number) Py_NewRef(KW_FUNCTION(functions, number)->func_globals)

//: object kw_cell(object functions, int number, int index)
#define kw_cell(functions, number, index) \
    Py_NewRef(PyTuple_GET_ITEM(KW_FUNCTION(functions, number)->func_closure, index))

//: object kw_free(object functions, int number, int index, object name)
KW_INLINE PyObject *kw_free(PyObject *functions, int number, int index, PyObject *name)
{
    PyObject *cell = PyTuple_GET_ITEM(KW_FUNCTION(functions, number)->func_closure, index);
    if (PyCell_GET(cell))
        return Py_NewRef(PyCell_GET(cell));
    return kw_no_name("cannot access free variable '%U' where it is not associated with a value "
                      "in enclosing scope", name);
}

//: object kw_default(object functions, int number, int index)
KW_INLINE PyObject *kw_default(PyObject *functions, int number, int index)
{
    PyObject *defaults = KW_FUNCTION(functions, number)->func_defaults;
    return PySequence_GetItem(defaults ? defaults : Py_None, index);
}

//: object kw_keyword_default(object functions, int number, object name)
KW_INLINE PyObject *kw_keyword_default(PyObject *functions, int number, PyObject *name)
{
    PyObject *defaults = KW_FUNCTION(functions, number)->func_kwdefaults;
    return PyObject_GetItem(defaults ? defaults : Py_None, name);
}

//: object kw_import(object functions, int number, const char *statement, object name)
KW_COLD PyObject *kw_import(PyObject *functions, int number, const char *statement, PyObject *name)
{
    PyObject *bound = PyDict_New(), *globals = KW_FUNCTION(functions, number)->func_globals;
    PyObject *done = bound ? PyRun_String(statement, Py_file_input, globals, bound) : NULL;
    PyObject *found = done ? PyObject_GetItem(bound, name) : NULL;
    Py_XDECREF(done);
    Py_XDECREF(bound);
    return found;
}

//: int kw_unbound(object name) except -1
KW_COLD int kw_unbound(PyObject *name)
{
    PyErr_Format(PyExc_UnboundLocalError,
                 "cannot access local variable '%U' where it is not associated with a value", name);
    return -1;
}

//: object kw_unchanged(object value, const char *type_name, object name)
KW_INLINE PyObject *kw_unchanged(PyObject *value, const char *type_name, PyObject *name)
{
    const char *found = Py_TYPE(value)->tp_name;
    if (KW_RARE(strcmp(found, type_name)))
        return PyErr_Format(PyExc_TypeError, "%R was of type %s when this call began, and is now "
                            "of type %s. Give it one type.", name, type_name, found);
    return Py_NewRef(value);
}

//: object kw_array(object value, object name)
KW_INLINE PyObject *kw_array(PyObject *value, PyObject *name)
{
    const char *type = Py_TYPE(value)->tp_name;
    /* A masked array indexes in its own way, and the items of bytes do not wrap as NumPy's do. */
    if (strcmp(type, "numpy.ndarray") && strcmp(type, "memmap"))
        return PyErr_Format(PyExc_TypeError, "%R is declared as an array, and gets a value of type "
                            "%s. Convert it with np.asarray or np.frombuffer, or drop the "
                            "annotation.", name, type);
    return Py_NewRef(value);
}

//: Py_ssize_t kw_len "PyObject_Size"(object) except -1
//: bint kw_isinstance "PyObject_IsInstance"(object, object) except -1
//: bint kw_truth "PyObject_IsTrue"(object) except -1
//: object kw_iter "PyObject_GetIter"(object)
//: object kw_str "PyObject_Str"(object)
//: object kw_repr "PyObject_Repr"(object)
//: object kw_ascii "PyObject_ASCII"(object)
//: object kw_format "PyObject_Format"(object, object)

//: object kw_abs "PyNumber_Absolute"(object)

//: object kw_extreme_of_2(bint is_max, object, object)
KW_INLINE PyObject *kw_extreme_of_2(int is_max, PyObject *a, PyObject *b)
{
    int is_beyond = PyObject_RichCompareBool(b, a, is_max ? Py_GT : Py_LT);
    return is_beyond < 0 ? NULL : Py_NewRef(is_beyond ? b : a);
}

//: object kw_extreme_of_3(bint is_max, object, object, object)
KW_INLINE PyObject *kw_extreme_of_3(int is_max, PyObject *a, PyObject *b, PyObject *c)
{
    PyObject *so_far = kw_extreme_of_2(is_max, a, b);
    PyObject *result = so_far ? kw_extreme_of_2(is_max, so_far, c) : NULL;
    Py_XDECREF(so_far);
    return result;
}

//: int kw_ord(object) except -1
KW_INLINE int kw_ord(PyObject *text)
{
    if (PyUnicode_Check(text) && PyUnicode_GetLength(text) == 1)
        return (int)PyUnicode_READ_CHAR(text, 0);
    PyObject *builtins = PyImport_ImportModule("builtins");
    PyObject *code = builtins ? PyObject_CallMethod(builtins, "ord", "(O)", text) : NULL;
    int result = code ? (int)PyLong_AsLong(code) : -1;
    Py_XDECREF(builtins);
    Py_XDECREF(code);
    return result;
}

/* The module turns Cython's index checks off, so it never indexes an object with a C integer. */

//: object kw_item(object, long long)
KW_INLINE PyObject *kw_item(PyObject *holder, long long index)
{
    if (PyList_CheckExact(holder) || PyTuple_CheckExact(holder)) {
        size_t size = Py_SIZE(holder), at = index < 0 ? index + size : index;
        if (at < size)
            return Py_NewRef(PySequence_Fast_GET_ITEM(holder, at));
    } else if (PyUnicode_CheckExact(holder)) {
        return PySequence_GetItem(holder, index);
    }
    PyObject *key = PyLong_FromLongLong(index);
    PyObject *item = key ? PyObject_GetItem(holder, key) : NULL;
    Py_XDECREF(key);
    return item;
}

//: int kw_set_item(object item, object holder, long long) except -1
KW_INLINE int kw_set_item(PyObject *item, PyObject *holder, long long index)
{
    if (PyList_CheckExact(holder) && (size_t)index < (size_t)Py_SIZE(holder)) {
        PyObject *old = PyList_GET_ITEM(holder, index);
        PyList_SET_ITEM(holder, index, Py_NewRef(item));
        Py_DECREF(old);
        return 0;
    }
    PyObject *key = PyLong_FromLongLong(index);
    int status = key ? PyObject_SetItem(holder, key, item) : -1;
    Py_XDECREF(key);
    return status;
}

//: object kw_opaque "Py_NewRef"(object)

KW_COLD void kw_bad_index(long long index, Py_ssize_t size, int axis)
{
    PyErr_Format(PyExc_IndexError, "index %lld is out of bounds for axis %d with size %zd", index,
                 axis, size);
}

//: Py_ssize_t kw_index(long long index, Py_ssize_t size, int axis, bint wraps) except -1
KW_INLINE Py_ssize_t kw_index(long long index, Py_ssize_t size, int axis, int wraps)
{
    /* Signed tests, which the C compiler can often prove from a loop's limits. */
    Py_ssize_t at = KW_RARE(index < 0) && wraps ? index + size : index;
    if (KW_RARE(at < 0) || KW_RARE(at >= size))
        return kw_bad_index(index, size, axis), -1;
    return at;
}

//: Py_ssize_t kw_wrap(long long index, Py_ssize_t size)
KW_INLINE Py_ssize_t kw_wrap(long long index, Py_ssize_t size)
{
    return index < 0 ? index + size : index;
}

/* Recursion in C is counted against Python's limit, and must also fit the thread's stack. */

enum { KW_STACK_CHECK_EVERY = 16 };
static __thread char *kw_stack_floor;

KW_COLD char *kw_find_stack_floor(void)
{
    void *low = NULL;
    size_t size = 0;
#ifdef __APPLE__
    size = pthread_get_stacksize_np(pthread_self());
    low = (char *)pthread_get_stackaddr_np(pthread_self()) - size;
#else
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
#endif
    /* Room for what the deepest call does, and for reporting the error. */
    return (char *)low + (size > (4 << 20) ? 1 << 20 : size / 4) + 1;
}

KW_COLD int kw_too_deep(void)
{
    PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded");
    return -1;
}

//: int kw_check_stack() except -1
static __attribute__((noinline, unused)) int kw_check_stack(void)
{
    if (KW_RARE(!kw_stack_floor))
        kw_stack_floor = kw_find_stack_floor();
    char *here = (char *)__builtin_frame_address(0);
    /* Far below the floor is another stack, as of a fibre. */
    return KW_RARE(here < kw_stack_floor && here > kw_stack_floor - (1 << 20)) ? kw_too_deep() : 0;
}

//: int kw_first_depth() except -1
KW_INLINE int kw_first_depth(void)
{
    return kw_check_stack() < 0 ? -1 : Py_GetRecursionLimit() | (KW_STACK_CHECK_EVERY - 1);
}

//: int kw_deeper(int depth) except -1
KW_INLINE int kw_deeper(int depth)
{
    if (KW_RARE(depth % KW_STACK_CHECK_EVERY == 0) && (depth ? kw_check_stack() : kw_too_deep()))
        return -1;
    if (depth <= 0)
        __builtin_unreachable();
    return depth - 1;
}

/* Tracebacks name the user's file and line. `kw_frames` keeps the code object for each line. */

static PyObject *kw_locator, *kw_frames;

//: int kw_set_locator(object) except -1
KW_COLD int kw_set_locator(PyObject *locator)
{
    PyObject *frames = PyDict_New();
    if (!frames)
        return -1;
    Py_XSETREF(kw_frames, frames);
    Py_XSETREF(kw_locator, Py_NewRef(locator));
    return 0;
}

KW_COLD PyObject *kw_code_for(PyObject *line)
{
    PyObject *code = Py_XNewRef(PyDict_GetItemWithError(kw_frames, line));
    if (code)
        return code;
    PyObject *locator = Py_NewRef(kw_locator), *place = PyObject_CallOneArg(locator, line);
    const char *file, *name;
    int number;
    if (place == Py_None)
        code = Py_NewRef(Py_None);
    else if (place && PyArg_ParseTuple(place, "ssi", &file, &name, &number))
        code = (PyObject *)PyCode_NewEmpty(file, name, number);
    if (code)
        PyDict_SetItem(kw_frames, line, code);
    Py_XDECREF(place);
    Py_DECREF(locator);
    return code;
}

KW_COLD void kw_add_traceback(const char *function, int c_line, int line, const char *file)
{
    if (!kw_locator)
        return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *key = PyLong_FromLong(line), *globals = PyDict_New();
    PyObject *code = key && globals ? kw_code_for(key) : NULL;
    PyFrameObject *frame = NULL;
    if (code && code != Py_None)
        frame = PyFrame_New(PyThreadState_Get(), (PyCodeObject *)code, globals, NULL);
    Py_XDECREF(key);
    Py_XDECREF(globals);
    Py_XDECREF(code);
    PyErr_Restore(type, error, traceback);
    if (frame)
        PyTraceBack_Here(frame);
    Py_XDECREF(frame);
}

//: object kw_slice "PySlice_New"(object, object, object)

//: object kw_bind(object value, object holder, object name)
KW_INLINE PyObject *kw_bind(PyObject *value, PyObject *holder, PyObject *name)
{
    int status = name == Py_None ? PyCell_Set(holder, value)
                                 : PyObject_SetItem(holder, name, value);
    return status < 0 ? NULL : Py_NewRef(value);
}

//: object kw_assertion_error()
#define kw_assertion_error() Py_NewRef(PyExc_AssertionError)

//: object kw_handled_exception()
KW_COLD PyObject *kw_handled_exception(void)
{
    PyObject *error = PyErr_GetHandledException();
    if (!error)
        PyErr_SetString(PyExc_RuntimeError, "No active exception to reraise");
    return error;
}

//: void kw_drop "(void)"(double)
