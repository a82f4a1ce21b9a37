/* A connection's life, and the calls on it that are no operations. */
#include "client/python/native/client.h"

#include "client/lib/region.h"

bool rk_py_client_is_usable(const rk_py_client *client) {
    return client->handle && !client->is_closed && client->process == rk_py_process();
}

void *rk_py_client_refuse(const rk_py_client *client) {
    static const rankd_error closed = {RANKD_UNAVAILABLE, "the client is closed"};
    static const rankd_error forked = {RANKD_UNAVAILABLE,
                                       "a client does not survive fork(); connect again"};
    return rk_py_raise(client->process == rk_py_process() ? &closed : &forked);
}

rankd_client *rk_py_client_enter(rk_py_client *client) {
    if (!rk_py_client_is_usable(client))
        return rk_py_client_refuse(client);
    client->users++;
    return client->handle;
}

static void close_if_unused(rk_py_client *client) {
    rankd_client *handle = client->handle;
    if (!handle || !client->is_closed || client->users || client->process != rk_py_process())
        return;
    client->handle = NULL;
    RK_WITHOUT_GIL(rankd_close(handle));
}

void rk_py_client_leave(rk_py_client *client) {
    client->users--;
    close_if_unused(client);
}

bool rk_py_client_shares(rk_py_client *client, const void *address) {
    pthread_mutex_lock(&client->handle->lock);
    bool is_shared = rk_region_containing(client->handle, address) != NULL;
    pthread_mutex_unlock(&client->handle->lock);
    return is_shared;
}

static PyObject *client_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                            PyObject *Py_UNUSED(keywords)) {
    rk_py_client *self = rk_py_allocate(type);
    if (self)
        self->process = rk_py_process();
    return (PyObject *)self;
}

static void client_destroy(rk_py_client *self) {
    self->is_closed = true;
    close_if_unused(self);
    rk_py_free(self);
}

static int client_is_open(rk_py_client *self) {
    return self->handle && !self->is_closed;
}

static PyObject *client_close(rk_py_client *self, PyObject *Py_UNUSED(unused)) {
    self->is_closing = self->is_closed = true;
    close_if_unused(self);
    return Py_NewRef(Py_None);
}

/* A converter from bytes or None. */
static int to_text(PyObject *bytes, void *text) {
    *(const char **)text = bytes == Py_None ? NULL : PyBytes_AsString(bytes);
    return !PyErr_Occurred();
}

static PyObject *client_connect(rk_py_client *self, PyObject *arguments) {
    const char *address;
    rankd_connect_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "yKLO&O&O&O&", &address, &options.timeout_ms, &options.poll_us,
                          to_text, &options.tls_ca_file, to_text, &options.tls_cert_file, to_text,
                          &options.tls_key_file, to_text, &options.tls_server_name))
        return NULL;
    rankd_client *handle;
    rankd_status status;
    rankd_error error;
    RK_WITHOUT_GIL(status = rankd_connect(address, &options, &handle, &error));
    self->handle = handle;
    return rk_py_none_or_raise(status, &error);
}

static PyObject *call(rk_py_client *self, rankd_status function(rankd_client *, rankd_error *)) {
    rankd_client *handle = rk_py_client_enter(self);
    if (!handle)
        return NULL;
    rankd_status status;
    rankd_error error;
    RK_WITHOUT_GIL(status = function(handle, &error));
    rk_py_client_leave(self);
    return rk_py_none_or_raise(status, &error);
}

static PyObject *client_reconnect(rk_py_client *self, PyObject *Py_UNUSED(unused)) {
    return call(self, rankd_reconnect);
}

static PyObject *client_enable_fences(rk_py_client *self, PyObject *Py_UNUSED(unused)) {
    return call(self, rankd_fences_enable);
}

static PyObject *client_is_shared(rk_py_client *self, PyObject *number) {
    void *address;
    if (!rk_py_to_pointer(number, &address) || !rk_py_client_enter(self))
        return NULL;
    bool is_shared = rk_py_client_shares(self, address);
    rk_py_client_leave(self);
    return PyBool_FromLong(is_shared);
}

static PyObject *client_share(rk_py_client *self, PyObject *number) {
    void *address;
    rankd_client *handle = rk_py_to_pointer(number, &address) ? rk_py_client_enter(self) : NULL;
    if (!handle)
        return NULL;
    rankd_status status;
    rankd_error error;
    RK_WITHOUT_GIL(status = rankd_cuda_share(handle, address, &error));
    rk_py_client_leave(self);
    return rk_py_none_or_raise(status, &error);
}

static PyObject *client_unshare(rk_py_client *self, PyObject *number) {
    void *address;
    rankd_client *handle = rk_py_to_pointer(number, &address) ? rk_py_client_enter(self) : NULL;
    if (!handle)
        return NULL;
    RK_WITHOUT_GIL(rankd_cuda_unshare(handle, address));
    rk_py_client_leave(self);
    return Py_NewRef(Py_None);
}

/* Describing the daemon */

/* The daemon's text need not be valid UTF-8. */
static PyObject *text(const char *bytes) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "replace");
}

/* A tuple of what `describe` makes of each of `count` pointers. */
static PyObject *each(const void *pointers, size_t count, PyObject *describe(const void *)) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = describe(((const void *const *)pointers)[i]);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe_feature(const void *name) {
    return text(name);
}

static PyObject *describe_device(const void *item) {
    const rankd_device_info *device = item;
    return Py_BuildValue("sNNKKKKN", rankd_engine_name(device->engine), text(device->name),
                         text(device->uuid), device->memory_limit_bytes, device->memory_held_bytes,
                         device->allocations, device->jobs, PyBool_FromLong(device->mps));
}

static PyObject *describe_limit(const void *item) {
    const rankd_limit_info *limit = item;
    return Py_BuildValue("NK", text(limit->name), limit->value);
}

static PyObject *describe_requests(const void *item) {
    const rankd_request_stats *row = item;
    return Py_BuildValue("NsNiKKKK", text(row->operation),
                         row->engine ? rankd_engine_name(row->engine) : "", text(row->route),
                         row->status, row->count, row->queue_ns, row->copy_ns, row->kernel_ns);
}

static PyObject *client_info(rk_py_client *self, PyObject *Py_UNUSED(unused)) {
    rankd_client *handle = rk_py_client_enter(self);
    if (!handle)
        return NULL;
    rankd_info *info;
    rankd_status status;
    rankd_error error;
    RK_WITHOUT_GIL(status = rankd_info_fetch(handle, &info, &error));
    rk_py_client_leave(self);
    if (status)
        return rk_py_raise(&error);
    PyObject *result = Py_BuildValue("NNNNN", text(info->version), text(info->note),
                                     each(info->features, info->feature_count, describe_feature),
                                     each(info->devices, info->device_count, describe_device),
                                     each(info->limits, info->limit_count, describe_limit));
    rankd_info_free(info);
    return result;
}

static PyObject *client_stats(rk_py_client *self, PyObject *Py_UNUSED(unused)) {
    rankd_client *handle = rk_py_client_enter(self);
    if (!handle)
        return NULL;
    rankd_stats *stats;
    rankd_status status;
    rankd_error error;
    RK_WITHOUT_GIL(status = rankd_stats_fetch(handle, &stats, &error));
    rk_py_client_leave(self);
    if (status)
        return rk_py_raise(&error);
    PyObject *result =
        Py_BuildValue("{sKsKsKsKsKsKsKsNsN}", "uptime_ns", stats->uptime_ns, "connections",
                      stats->connections, "requests_in_flight", stats->requests_in_flight,
                      "regions", stats->regions, "host_bytes", stats->host_bytes, "pinned_bytes",
                      stats->pinned_bytes, "resident_bytes", stats->resident_bytes, "requests",
                      each(stats->requests, stats->request_count, describe_requests), "refusals",
                      each(stats->refusals, stats->refusal_count, describe_limit));
    rankd_stats_free(stats);
    return result;
}

static PyMethodDef methods[] = {
    {"connect", RK_METHOD(client_connect), METH_VARARGS, NULL},
    {"reconnect", RK_METHOD(client_reconnect), METH_NOARGS, NULL},
    {"close", RK_METHOD(client_close), METH_NOARGS, NULL},
    {"info", RK_METHOD(client_info), METH_NOARGS, NULL},
    {"stats", RK_METHOD(client_stats), METH_NOARGS, NULL},
    {"enable_fences", RK_METHOD(client_enable_fences), METH_NOARGS, NULL},
    {"is_shared", RK_METHOD(client_is_shared), METH_O, NULL},
    {"share", RK_METHOD(client_share), METH_O, NULL},
    {"unshare", RK_METHOD(client_unshare), METH_O, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"is_closing", T_BOOL, offsetof(rk_py_client, is_closing), 0, NULL},
    {"blocks", T_UINT, offsetof(rk_py_client, blocks), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, client_new},  {Py_tp_dealloc, client_destroy}, {Py_nb_bool, client_is_open},
    {Py_tp_methods, methods}, {Py_tp_members, members},        {0},
};

rk_py_class rk_py_client_class = RK_CLASS("Client", rk_py_client, slots);
