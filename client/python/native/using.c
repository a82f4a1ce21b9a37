/* Counting the `with` blocks that need a client to stay connected. This is in C because Ctrl-C can
 * keep an `__exit__` that is written in Python from running. */
#include "client/python/native/using.h"

#include "client/python/native/client.h"

/* A borrowed reference, which `self` keeps alive. */
static rk_py_client *client_of(PyObject *self) {
    PyObject *handle = PyObject_GetAttrString(self, "handle");
    if (!handle)
        return NULL;
    const bool is_client = Py_IS_TYPE(handle, rk_py_client_class.type);
    Py_DECREF(handle);
    return is_client ? (rk_py_client *)handle
                     : (void *)PyErr_Format(PyExc_TypeError, "the handle must be a Client");
}

static PyObject *using_enter(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rk_py_client *client = client_of(self);
    if (!client)
        return NULL;
    if (client->is_closing || !rk_py_client_is_usable(client))
        return rk_py_client_refuse(client);
    client->blocks++;
    return Py_NewRef(self);
}

/* As a `finally` clause would: an exception that is set stays, unless the method raises its own. */
static void call_finally(PyObject *self, const char *method) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = PyObject_CallMethod(self, method, NULL);
    if (result) {
        Py_DECREF(result);
        PyErr_Restore(type, value, traceback);
        return;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

static PyObject *using_exit(PyObject *self, PyObject *Py_UNUSED(exception)) {
    rk_py_client *client = client_of(self);
    if (!client)
        return NULL;
    call_finally(self, "_leave");
    if (--client->blocks == 0 && client->is_closing)
        call_finally(self, "disconnect_if_unused");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *using_leave(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"__enter__", using_enter, METH_NOARGS, NULL},
    {"__exit__", using_exit, METH_VARARGS, NULL},
    {"_leave", using_leave, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};

rk_py_class rk_py_using_class = {
    {"rankd._native.Using", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots},
    NULL,
};
