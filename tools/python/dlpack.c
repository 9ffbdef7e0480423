/* onnx_to_hip._dlpack, which _dlpack.pyi describes. A deleter may run on any thread, amid an
 * exception or after Python has ended, so it cannot be a callback of ctypes. */
#include <Python.h>
#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "onnx-to-hip/model.h"

static const char CAPSULE[] = "dltensor";

static PyObject *tuple_of(const int64_t *values, int32_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (int32_t i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *view(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, CAPSULE);
  if (!managed) return NULL;
  const DLTensor *tensor = &managed->dl_tensor;
  return Py_BuildValue(
      "K(BBH)NN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
      tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes,
      tuple_of(tensor->shape, tensor->ndim),
      tensor->strides ? tuple_of(tensor->strides, tensor->ndim) : Py_NewRef(Py_None));
}

/* Its manager is the owner of the memory. */
typedef struct exported {
  DLManagedTensor managed;
  int64_t shape[RT_MAX_RANK], strides[RT_MAX_RANK];
} exported;

static void release(DLManagedTensor *own) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(own->manager_ctx);
    PyGILState_Release(state);
  }
  free(own);
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void drop_unconsumed(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, CAPSULE)) release(PyCapsule_GetPointer(capsule, CAPSULE));
}

static PyObject *export(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *owner = NULL, *address = NULL, *shape = NULL;
  DLTensor tensor = {0};
  if (!PyArg_ParseTuple(arguments, "OO(ii)(bbH)O!", &owner, &address, &tensor.device.device_type,
                        &tensor.device.device_id, &tensor.dtype.code, &tensor.dtype.bits,
                        &tensor.dtype.lanes, &PyTuple_Type, &shape))
    return NULL;
  if (PyTuple_Size(shape) > RT_MAX_RANK)
    return PyErr_Format(PyExc_BufferError, "the rank is above %d", RT_MAX_RANK);
  exported *own = calloc(1, sizeof *own);
  if (!own) return PyErr_NoMemory();
  tensor.data = PyLong_AsVoidPtr(address);
  tensor.ndim = (int32_t)PyTuple_Size(shape);
  tensor.shape = own->shape;
  tensor.strides = own->strides;
  uint64_t stride = 1;
  for (int32_t i = tensor.ndim - 1; i >= 0; i--) {
    own->shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
    own->strides[i] = (int64_t)stride;
    stride *= (uint64_t)own->shape[i];
  }
  own->managed = (DLManagedTensor){tensor, Py_NewRef(owner), release};
  PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(own, CAPSULE, drop_unconsumed);
  if (!capsule) release(&own->managed);
  return capsule;
}

PyMODINIT_FUNC PyInit__dlpack(void) { // NOLINT(bugprone-reserved-identifier): Python's name
  static PyMethodDef functions[] = {
      {"view", view, METH_O, NULL}, {"export", export, METH_VARARGS, NULL}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_dlpack", .m_methods = functions};
  return PyModuleDef_Init(&module);
}
