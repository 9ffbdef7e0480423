/* onnx_to_hip._dlpack, which _dlpack.pyi describes. A deleter may run on any thread, amid an
 * exception or after Python has ended, so it cannot be a callback of ctypes. */
#include <Python.h>
#include <stdbool.h>
#include <stdlib.h>

#include "onnx-to-hip/model.h"

/* The layouts of DLPack 0.x and 1.x. */
typedef struct dl_tensor {
  char *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct dl_unversioned {
  dl_tensor tensor;
  void *manager;
  void (*deleter)(struct dl_unversioned *self);
} dl_unversioned;

typedef struct dl_versioned {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(struct dl_versioned *self);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

enum { MAJOR = 1, MINOR = 1, READ_ONLY = 1, COPIED = 2 };
static const char UNVERSIONED[] = "dltensor", VERSIONED[] = "dltensor_versioned";

static PyObject *tuple_of(const int64_t *values, int32_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (int32_t i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *view(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const dl_versioned *versioned =
      PyCapsule_IsValid(capsule, VERSIONED) ? PyCapsule_GetPointer(capsule, VERSIONED) : NULL;
  if (versioned && versioned->major != MAJOR)
    return PyErr_Format(PyExc_BufferError, "it has DLPack %u, expected %d", versioned->major,
                        MAJOR);
  const dl_tensor *tensor =
      versioned ? &versioned->tensor : PyCapsule_GetPointer(capsule, UNVERSIONED);
  if (!tensor) return NULL;
  return Py_BuildValue(
      "K(BBH)NNN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset, tensor->code,
      tensor->bits, tensor->lanes, tuple_of(tensor->shape, tensor->rank),
      tensor->strides ? tuple_of(tensor->strides, tensor->rank) : Py_NewRef(Py_None),
      PyBool_FromLong(versioned && versioned->flags & (READ_ONLY | COPIED)));
}

/* The manager of both headers. A capsule points at one of them. */
typedef struct exported {
  dl_unversioned unversioned;
  dl_versioned versioned;
  PyObject *owner;
  int64_t shape[RT_MAX_RANK], strides[RT_MAX_RANK];
} exported;

static void release(exported *own) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(own->owner);
    PyGILState_Release(state);
  }
  free(own);
}

static void delete_unversioned(dl_unversioned *self) { release(self->manager); }
static void delete_versioned(dl_versioned *self) { release(self->manager); }

/* A consumer renames the capsule, and then calls the deleter itself. */
static void drop_unconsumed(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, VERSIONED))
    delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
  else if (PyCapsule_IsValid(capsule, UNVERSIONED))
    delete_unversioned(PyCapsule_GetPointer(capsule, UNVERSIONED));
}

static PyObject *export(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *owner = NULL, *address = NULL, *shape = NULL;
  dl_tensor tensor = {0};
  int versioned = 0;
  if (!PyArg_ParseTuple(arguments, "OO(ii)(bbH)O!p", &owner, &address, &tensor.device_type,
                        &tensor.device_id, &tensor.code, &tensor.bits, &tensor.lanes, &PyTuple_Type,
                        &shape, &versioned))
    return NULL;
  if (PyTuple_Size(shape) > RT_MAX_RANK)
    return PyErr_Format(PyExc_BufferError, "the rank is above %d", RT_MAX_RANK);
  exported *own = calloc(1, sizeof *own);
  if (!own) return PyErr_NoMemory();
  tensor.data = PyLong_AsVoidPtr(address);
  tensor.rank = (int32_t)PyTuple_Size(shape);
  tensor.shape = own->shape;
  tensor.strides = own->strides;
  uint64_t stride = 1;
  for (int32_t i = tensor.rank - 1; i >= 0; i--) {
    own->shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
    own->strides[i] = (int64_t)stride;
    stride *= (uint64_t)own->shape[i];
  }
  own->owner = Py_NewRef(owner);
  own->unversioned = (dl_unversioned){tensor, own, delete_unversioned};
  own->versioned = (dl_versioned){MAJOR, MINOR, own, delete_versioned, 0, tensor};
  void *header = versioned ? (void *)&own->versioned : &own->unversioned;
  PyObject *capsule = PyErr_Occurred() ? NULL
                                       : PyCapsule_New(header, versioned ? VERSIONED : UNVERSIONED,
                                                       drop_unconsumed);
  if (!capsule) release(own);
  return capsule;
}

PyMODINIT_FUNC PyInit__dlpack(void) { // NOLINT(bugprone-reserved-identifier): Python's name
  static PyMethodDef functions[] = {
      {"view", view, METH_O, NULL}, {"export", export, METH_VARARGS, NULL}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_dlpack", .m_methods = functions};
  return PyModuleDef_Init(&module);
}
