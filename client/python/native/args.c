/* Reading and writing an operation's arguments by name, from the generated tables. */
#include "client/python/native/args.h"

#include "proto/base/size.h"

#include <rankd.fields.h>

static const struct {
    const rk_operation *operation;
    const rk_py_field *fields;
} operations[RK_OP_COUNT] = {
#define X(CODE, name) [RK_OP_##CODE] = {&rk_##name##_operation, name##_fields},
    RK_OPERATION_TABLE(X)
#undef X
};

/* For each operation, a dict from a field's name to its index. */
static PyObject *field_indices[RK_OP_COUNT];

int rk_py_args_prepare(void) {
    for (size_t code = 0; code < RK_OP_COUNT; code++) {
        const rk_py_field *fields = operations[code].fields;
        if (!(field_indices[code] = PyDict_New()))
            return -1;
        for (size_t i = 0; fields[i].name; i++) {
            PyObject *index = PyLong_FromSize_t(i);
            bool failed =
                !index || PyDict_SetItemString(field_indices[code], fields[i].name, index);
            Py_XDECREF(index);
            if (failed)
                return -1;
        }
    }
    return 0;
}

static const rk_py_field *find_field(const rk_py_job *job, PyObject *name) {
    rk_opcode code = job->operation->code;
    PyObject *index = PyDict_GetItem(field_indices[code], name);
    return index ? &operations[code].fields[PyLong_AsSize_t(index)] : NULL;
}

const rk_py_field *rk_py_job_field(const rk_py_job *job, PyObject *name) {
    const rk_py_field *field = find_field(job, name);
    if (!field)
        PyErr_Format(PyExc_AttributeError, "%s has no argument %R", job->operation->name, name);
    return field;
}

/* Keeps an integer's low bytes, as a cast in C would. The machine is little-endian. */
static int store_integer(void *at, size_t bytes, PyObject *number) {
    uint64_t bits = number == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(number);
    memcpy(at, &bits, bytes);
    return bits == UINT64_MAX && PyErr_Occurred() ? -1 : 0;
}

static int store_real(void *at, size_t bytes, PyObject *number) {
    double wide = PyFloat_AsDouble(number);
    float narrow = (float)wide;
    memcpy(at, bytes == sizeof wide ? (void *)&wide : (void *)&narrow, bytes);
    return wide == -1 && PyErr_Occurred() ? -1 : 0;
}

static int store(char *base, const rk_py_field *field, PyObject *value);

static int store_struct(char *base, const rk_py_field *members, PyObject *values) {
    for (Py_ssize_t i = 0; members[i].name; i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        if (!value || store(base, &members[i], value))
            return -1;
    }
    return 0;
}

/* From a list of tuples. */
static int store_list(char *base, const rk_py_field *list, PyObject *items) {
    Py_ssize_t count = PyList_Size(items);
    if ((size_t)count > list->most) {
        PyErr_Format(PyExc_ValueError, "%s takes a list of up to %zu", list->name, list->most);
        return -1;
    }
    memcpy(base + list->count_offset, &count, sizeof(uint32_t));
    for (Py_ssize_t i = 0; i < count; i++)
        if (store_struct(base + list->offset + i * list->bytes, list->members,
                         PyList_GetItem(items, i)))
            return -1;
    return 0;
}

static int store(char *base, const rk_py_field *field, PyObject *value) {
    char *at = base + field->offset;
    switch (field->kind) {
    case RK_PY_INTEGER:
        return store_integer(at, field->bytes, value);
    case RK_PY_BOOL: {
        int truth = PyObject_IsTrue(value);
        *(bool *)at = truth > 0;
        return truth < 0 ? -1 : 0;
    }
    case RK_PY_REAL:
        return store_real(at, field->bytes, value);
    case RK_PY_LIST:
        return store_list(base, field, value);
    default:
        return store_integer(at, sizeof(void *), value);
    }
}

static PyObject *load(const char *base, const rk_py_field *field) {
    const char *at = base + field->offset;
    uint64_t bits = 0;
    switch (field->kind) {
    case RK_PY_INTEGER:
        memcpy(&bits, at, field->bytes);
        return PyLong_FromUnsignedLongLong(bits);
    case RK_PY_BOOL:
        return PyBool_FromLong(*(const bool *)at);
    case RK_PY_REAL:
        return PyFloat_FromDouble(*(const double *)at);
    case RK_PY_LIST:
        return PyErr_Format(PyExc_AttributeError, "%s can only be set", field->name);
    default:
        memcpy(&bits, at, sizeof(void *));
        return bits ? PyLong_FromUnsignedLongLong(bits) : Py_NewRef(Py_None);
    }
}

static bool is_parameter(const rk_py_field *field) {
    return field->kind == RK_PY_INTEGER_PARAMETER || field->kind == RK_PY_REAL_PARAMETER;
}

static int convert_value(const rk_py_field *parameter, PyObject *number, uint64_t *value) {
    *value = 0;
    if (!is_parameter(parameter)) {
        PyErr_Format(PyExc_TypeError, "%s is no parameter", parameter->name);
        return -1;
    }
    return (parameter->kind == RK_PY_REAL_PARAMETER ? store_real : store_integer)(
        value, parameter->bytes, number);
}

int rk_py_job_set_value(rk_py_job *job, const rk_py_field *parameter, PyObject *number) {
    uint64_t *value = &job->values[parameter->array];
    if (convert_value(parameter, number, value))
        return -1;
    rk_args_set(job->operation, &job->args, parameter->array, value);
    return 0;
}

static bool is_value(const rk_py_job *job, size_t array) {
    const char *field = (const char *)&job->args + job->operation->arrays[array].field;
    return *(const void *const *)field == &job->values[array];
}

rk_array_set rk_py_job_values(const rk_py_job *job) {
    rk_array_set values = 0;
    for (size_t i = 0; i < job->operation->array_count; i++)
        values |= (rk_array_set)is_value(job, i) << i;
    return values;
}

void rk_py_job_copy(rk_py_job *to, const rk_py_job *from) {
    const rk_operation *operation = to->operation = from->operation;
    memcpy(&to->args, &from->args, operation->args_bytes);
    for (size_t i = 0; i < operation->array_count; i++) {
        if (is_value(from, i)) {
            to->values[i] = from->values[i];
            rk_args_set(operation, &to->args, i, &to->values[i]);
        }
    }
}

static int args_set(rk_py_args *self, PyObject *name, PyObject *value) {
    const rk_py_field *field = rk_py_job_field(&self->job, name);
    return field ? store((char *)&self->job.args, field, value ? value : Py_None) : -1;
}

static PyObject *args_get(rk_py_args *self, PyObject *name) {
    const rk_py_field *field = find_field(&self->job, name);
    return field ? load((const char *)&self->job.args, field)
                 : PyObject_GenericGetAttr((PyObject *)self, name);
}

/* A subclass names its operation by the attribute `opcode`. */
static const rk_operation *operation_of(PyTypeObject *type) {
    PyObject *attribute = PyObject_GetAttrString((PyObject *)type, "opcode");
    if (!attribute)
        return NULL;
    size_t code = PyLong_AsSize_t(attribute);
    Py_DECREF(attribute);
    if (code >= RK_OP_COUNT)
        return (void *)PyErr_Format(PyExc_ValueError, "the opcode of %R is unknown", type);
    return operations[code].operation;
}

static PyObject *args_new(PyTypeObject *type, PyObject *positional, PyObject *fields) {
    const rk_operation *operation = PyArg_ParseTuple(positional, "") ? operation_of(type) : NULL;
    rk_py_args *self = operation ? rk_py_allocate(type) : NULL;
    if (!self)
        return NULL;
    self->job.operation = operation;
    self->job.args.any.size = operation->args_bytes;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; fields && PyDict_Next(fields, &at, &name, &value);) {
        if (args_set(self, name, value)) {
            Py_DECREF(self);
            return NULL;
        }
    }
    return (PyObject *)self;
}

static PyObject *args_set_value(rk_py_args *self, PyObject *arguments) {
    PyObject *name, *number;
    if (!PyArg_ParseTuple(arguments, "UO", &name, &number))
        return NULL;
    const rk_py_field *field = rk_py_job_field(&self->job, name);
    return !field || rk_py_job_set_value(&self->job, field, number) ? NULL : Py_NewRef(Py_None);
}

static PyObject *args_has_value(rk_py_args *self, PyObject *arguments) {
    PyObject *name, *number;
    if (!PyArg_ParseTuple(arguments, "UO", &name, &number))
        return NULL;
    const rk_py_field *field = rk_py_job_field(&self->job, name);
    uint64_t value;
    if (!field || convert_value(field, number, &value))
        return NULL;
    return PyBool_FromLong(is_value(&self->job, field->array) &&
                           self->job.values[field->array] == value);
}

static PyObject *args_arrays(rk_py_args *self, PyObject *Py_UNUSED(unused)) {
    const rk_py_job *job = &self->job;
    const rk_operation *operation = job->operation;
    rk_args loaded;
    rankd_error error;
    if (rk_args_load(operation, &job->args, &loaded, &error))
        return rk_py_raise(&error);
    rk_extent extents[RK_MAX_ARRAYS];
    operation->measure(&loaded, extents);

    PyObject *arrays = PyList_New(0);
    for (const rk_py_field *at = operations[operation->code].fields; arrays && at->name; at++) {
        if (at->kind != RK_PY_ARRAY && !is_parameter(at))
            continue;
        void *address = rk_args_get(operation, &job->args, at->array);
        if (!address || is_value(job, at->array))
            continue;
        PyObject *array = Py_BuildValue("sKKi", at->name, (unsigned long long)(uintptr_t)address,
                                        (unsigned long long)extents[at->array].bytes,
                                        (int)operation->arrays[at->array].role);
        if (!array || PyList_Append(arrays, array))
            Py_CLEAR(arrays);
        Py_XDECREF(array);
    }
    return arrays;
}

static PyObject *args_move_arrays(rk_py_args *self, PyObject *arguments) {
    rk_py_job *job = &self->job;
    unsigned long long start, size_bytes, target;
    if (!PyArg_ParseTuple(arguments, "KKK", &start, &size_bytes, &target))
        return NULL;
    bool moved = false;
    for (size_t i = 0; i < job->operation->array_count; i++) {
        const char *array = rk_args_get(job->operation, &job->args, i);
        if ((uintptr_t)array - start >= size_bytes)
            continue;
        rk_args_set(job->operation, &job->args, i, array + (ptrdiff_t)(target - start));
        moved = true;
    }
    return PyBool_FromLong(moved);
}

static PyMethodDef methods[] = {
    {"set_value", RK_METHOD(args_set_value), METH_VARARGS, NULL},
    {"has_value", RK_METHOD(args_has_value), METH_VARARGS, NULL},
    {"arrays", RK_METHOD(args_arrays), METH_NOARGS, NULL},
    {"move_arrays", RK_METHOD(args_move_arrays), METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, args_new},      {Py_tp_dealloc, rk_py_free}, {Py_tp_getattro, args_get},
    {Py_tp_setattro, args_set}, {Py_tp_methods, methods},    {0},
};

rk_py_class rk_py_args_class = {
    {"rankd._native.Args", sizeof(rk_py_args), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots},
    NULL};
