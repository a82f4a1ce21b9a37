/* Making and freeing regions and chains. A forked child frees none, since that would be on its
 * parent's connection. */
#include "client/python/native/region.h"

#include "client/python/native/client.h"
#include "client/python/native/gpu.h"

typedef struct region {
    PyObject_HEAD
    rankd_region *handle;
    pid_t process;
} region;

static rankd_status create(rankd_client *client, size_t size_bytes, int gpu, rankd_engine engine,
                           bool resident, rankd_region **made, rankd_error *error) {
    rankd_resident_options options = {.size = sizeof options, .engine = engine};
    if (resident)
        return rankd_resident_create(client, size_bytes, &options, made, error);
    return gpu == RK_PY_HOST ? rankd_region_create_for(client, size_bytes, engine, made, error)
                             : rankd_region_create_cuda(client, gpu, size_bytes, made, error);
}

static PyObject *region_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"", "", "gpu", "engine", "resident", NULL};
    rk_py_client *client;
    Py_ssize_t size_bytes;
    int gpu = RK_PY_HOST, engine = RANKD_ENGINE_AUTO, resident = false;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!n|$iip", names,
                                     rk_py_client_class.type, &client, &size_bytes, &gpu, &engine,
                                     &resident))
        return NULL;
    region *self = rk_py_allocate(type);
    rankd_client *handle = self ? rk_py_client_enter(client) : NULL;
    if (handle) {
        rankd_status status;
        rankd_error error;
        self->process = rk_py_process();
        RK_WITHOUT_GIL(status = create(handle, (size_t)size_bytes, gpu, engine, resident,
                                       &self->handle, &error));
        rk_py_client_leave(client);
        if (!status)
            return (PyObject *)self;
        rk_py_raise(&error);
    }
    Py_XDECREF((PyObject *)self);
    return NULL;
}

static void region_destroy(region *self) {
    if (self->process == rk_py_process())
        RK_WITHOUT_GIL(rankd_region_destroy(self->handle));
    rk_py_free(self);
}

static PyObject *region_address(region *self, void *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(rankd_region_data(self->handle));
}

static PyObject *region_pin(region *self, PyObject *arguments) {
    int gpu;
    rk_py_context context;
    rankd_error error;
    if (!PyArg_ParseTuple(arguments, "i", &gpu))
        return NULL;
    if (rk_py_context_enter(&context, gpu, &error))
        return rk_py_raise(&error);
    rankd_status status;
    RK_WITHOUT_GIL(status = rankd_region_pin(self->handle, &error));
    rk_py_context_leave(&context);
    return rk_py_none_or_raise(status, &error);
}

static PyMethodDef region_methods[] = {{"pin", RK_METHOD(region_pin), METH_VARARGS, NULL}, {0}};
static PyGetSetDef region_getters[] = {{"address", (getter)region_address, NULL, NULL, NULL}, {0}};
static PyType_Slot region_slots[] = {
    {Py_tp_new, region_new},
    {Py_tp_dealloc, region_destroy},
    {Py_tp_methods, region_methods},
    {Py_tp_getset, region_getters},
    {0},
};

rk_py_class rk_py_region_class = RK_CLASS("Region", region, region_slots);

static PyObject *chain_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    rk_py_client *client;
    if (!PyArg_ParseTuple(arguments, "O!", rk_py_client_class.type, &client))
        return NULL;
    rk_py_chain *self = rk_py_allocate(type);
    rankd_client *handle = self ? rk_py_client_enter(client) : NULL;
    if (handle) {
        rankd_error error;
        self->process = rk_py_process();
        rankd_status status = rankd_chain_create(handle, &self->handle, &error);
        rk_py_client_leave(client);
        if (!status)
            return (PyObject *)self;
        rk_py_raise(&error);
    }
    Py_XDECREF((PyObject *)self);
    return NULL;
}

static void end_chain(rk_py_chain *self) {
    if (self->process == rk_py_process())
        rankd_chain_destroy(self->handle);
    self->handle = NULL;
}

static PyObject *chain_close(rk_py_chain *self, PyObject *Py_UNUSED(unused)) {
    end_chain(self);
    return Py_NewRef(Py_None);
}

static void chain_destroy(rk_py_chain *self) {
    end_chain(self);
    rk_py_free(self);
}

static PyMethodDef chain_methods[] = {{"close", RK_METHOD(chain_close), METH_NOARGS, NULL}, {0}};
static PyType_Slot chain_slots[] = {
    {Py_tp_new, chain_new},
    {Py_tp_dealloc, chain_destroy},
    {Py_tp_methods, chain_methods},
    {0},
};

rk_py_class rk_py_chain_class = RK_CLASS("Chain", rk_py_chain, chain_slots);
