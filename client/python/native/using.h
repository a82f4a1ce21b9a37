/* Using: a base class for context managers whose blocks need a client to stay connected. */
#ifndef RK_PY_USING_H
#define RK_PY_USING_H

#include "client/python/native/python.h"

extern rk_py_class rk_py_using_class;

#endif
