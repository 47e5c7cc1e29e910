// Makes Python functions of C++ ones.
//
// ctypes or cffi would spend longer on a streaming step's arguments than the kernel does on its
// arithmetic. What is declared here is CPython's stable ABI from 3.11 on, so one build serves every
// interpreter, and Python's headers need not be installed.
#pragma once

#include <sys/types.h>

#include <memory>

#include "simd.h"

extern "C" {
struct PyObject;
struct Py_buffer {
  void* buf;
  PyObject* obj;
  ssize_t len, itemsize;
  int readonly, ndim;
  char* format;
  ssize_t *shape, *strides, *suboffsets;
  void* internal;
};
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject*, PyObject* const*, ssize_t);
  int flags;
  const char* doc;
};
int Py_IsNone(PyObject*);
void* PyLong_AsVoidPtr(PyObject*);
PyObject* PyErr_Occurred();
int PyObject_CheckBuffer(PyObject*);
int PyObject_GetBuffer(PyObject*, Py_buffer*, int);
void PyBuffer_Release(Py_buffer*);
PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
void* PyCapsule_GetPointer(PyObject*, const char*);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject*, PyObject*);
PyObject* PyErr_NoMemory();
PyObject* Py_BuildValue(const char*, ...);
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
}

namespace rnnops::python {

constexpr int fast_call = 0x80;  // METH_FASTCALL

template <class T>
PyObject* wrap(std::unique_ptr<T> owned) {
  if (!owned) return Py_BuildValue("");
  PyObject* const capsule = PyCapsule_New(owned.get(), nullptr, [](PyObject* self) {
    delete static_cast<T*>(PyCapsule_GetPointer(self, nullptr));
  });
  if (capsule) owned.release();
  return capsule;
}

// `Arguments` is a struct of pointers. The first `Handles` come from results of earlier calls, the
// others from contiguous buffers or their addresses. None, or an argument left off the end, is
// null. `Function` runs without the GIL, and returns a unique_ptr, which may be empty.
template <class Arguments, int Handles, auto Function>
PyObject* call(PyObject*, PyObject* const* objects, ssize_t count) {
  constexpr ssize_t most = sizeof(Arguments) / sizeof(void*);
  void* pointers[most] = {};
  Py_buffer views[most];
  int held = 0;
  bool usable = true;
  for (ssize_t i = 0; usable && i < count && i < most; ++i) {
    if (i < Handles) {
      usable = (pointers[i] = PyCapsule_GetPointer(objects[i], nullptr));
    } else if (PyObject_CheckBuffer(objects[i])) {
      usable = PyObject_GetBuffer(objects[i], &views[held], 0) == 0;
      if (usable) pointers[i] = views[held++].buf;
    } else if (!Py_IsNone(objects[i])) {
      usable = (pointers[i] = PyLong_AsVoidPtr(objects[i])) || !PyErr_Occurred();
    }
  }
  PyObject* result = nullptr;
  if (usable) {
    Arguments arguments;
    std::memcpy(&arguments, pointers, sizeof arguments);
    decltype(Function(arguments)) made;
    void* const thread = PyEval_SaveThread();
    try {
      const FloatMode mode;
      made = Function(arguments);
    } catch (const std::bad_alloc&) {
      usable = false;
    }
    PyEval_RestoreThread(thread);
    result = usable ? wrap(std::move(made)) : PyErr_NoMemory();
  }
  while (held) PyBuffer_Release(&views[--held]);
  return result;
}

template <class Arguments, int Handles, auto Function>
PyObject* function(const char* name) {
  static PyMethodDef definition{name, call<Arguments, Handles, Function>, fast_call, nullptr};
  return PyCFunction_NewEx(&definition, nullptr, nullptr);
}

}  // namespace rnnops::python
