/* Asks an x86-64 processor what it is. Under an emulator, /proc/cpuinfo describes the host. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <cpuid.h>

static PyObject *cpuid(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned leaf, subleaf, a = 0, b = 0, c = 0, d = 0;
    if (!PyArg_ParseTuple(args, "II", &leaf, &subleaf))
        return NULL;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d); /* Zeros for a leaf that it lacks. */
    return Py_BuildValue("IIII", a, b, c, d);
}

static PyObject *enabled_state(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    unsigned a, b, c = 0, d, low = 0, high;
    __get_cpuid(1, &a, &b, &c, &d);
    if (c & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return PyLong_FromUnsignedLong(low);
}

static PyMethodDef methods[] = {
    {"cpuid", cpuid, METH_VARARGS, "EAX, EBX, ECX and EDX for a leaf and a subleaf."},
    {"enabled_state", enabled_state, METH_NOARGS, "XCR0: the registers that the system saves."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "keepwarm._native._cpuid",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__cpuid(void)
{
    return PyModuleDef_Init(&definition);
}
