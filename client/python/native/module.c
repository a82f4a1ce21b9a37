/* The module rankd._native: its classes and functions. */
#include "client/python/native/gpu.h"
#include "client/python/native/kernels.h"
#include "client/python/native/region.h"
#include "client/python/native/replay.h"
#include "client/python/native/request.h"
#include "client/python/native/runner.h"
#include "client/python/native/standing.h"
#include "client/python/native/using.h"
#include "proto/base/size.h"

static PyObject *names_of(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int code;
    if (!PyArg_ParseTuple(arguments, "i", &code))
        return NULL;
    return Py_BuildValue("{ssssssss}", "status", rankd_status_name(code), "row_status",
                         rankd_row_status_name(code), "row_status_text",
                         rankd_row_status_text(code), "engine", rankd_engine_name(code));
}

static PyMethodDef own_functions[] = {{"names_of", names_of, METH_VARARGS, NULL}, {0}};

static rk_py_class *const classes[] = {
    &rk_py_args_class,   &rk_py_chain_class,   &rk_py_client_class, &rk_py_cpu_runner_class,
    &rk_py_device_class, &rk_py_launch_class,  &rk_py_recipe_class, &rk_py_region_class,
    &rk_py_remote_class, &rk_py_request_class, &rk_py_using_class,
};

static PyMethodDef *const functions[] = {
    rk_py_gpu_functions,      rk_py_replay_functions, rk_py_signature_functions,
    rk_py_standing_functions, rk_py_view_functions,
};

static int fill(PyObject *module) {
    for (size_t i = 0; i < RK_COUNT(classes); i++) {
        classes[i]->type = (PyTypeObject *)PyType_FromSpec(&classes[i]->spec);
        if (!classes[i]->type || PyModule_AddType(module, classes[i]->type))
            return -1;
    }
    for (size_t i = 0; i < RK_COUNT(functions); i++)
        if (PyModule_AddFunctions(module, functions[i]))
            return -1;
    rk_py_watch_forks();
    if (PyModule_AddIntConstant(module, "HOST", RK_PY_HOST) ||
        PyModule_AddIntConstant(module, "CONTROL", RK_CONTROL))
        return -1;
    return rk_py_args_prepare() || rk_py_view_prepare() ? -1 : 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rankd._native", .m_size = -1,
                                     .m_methods = own_functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && fill(module))
        Py_CLEAR(module);
    return module;
}
