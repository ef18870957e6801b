"""Lets Brian2's objects, with their compiled containers and weak references, be pickled for other processes."""

import copyreg
import datetime
import weakref
from typing import Any

import numpy as np
from brian2.core.names import Nameable
from brian2.core.variables import ArrayVariable, DynamicArrayVariable
from brian2.memory.dynamicarray import DynamicArray, DynamicArray1D
from brian2.synapses.cythonspikequeue import SpikeQueue

from ct_brian.engine import internals


def _queue(neurons: tuple[int, int], state: internals.QueueState) -> SpikeQueue:
    queue = SpikeQueue(*neurons)
    internals.set_queue_state(queue, state)
    return queue


def _array(values: np.ndarray) -> Any:
    array = DynamicArray1D(len(values), values.dtype) if values.ndim == 1 else DynamicArray(values.shape, values.dtype)
    array.data[...] = values
    return array


def _without_pointer(capsule: Any) -> Any:
    """Pickle a pointer to a C++ spike queue as None. Only Brian2's Cython code needs it."""
    if "CSpikeQueue" not in repr(capsule):
        raise TypeError("cannot pickle 'PyCapsule' object")
    return type(None), ()


def itself(obj: Any) -> Any:
    """Lets an object be pickled as another."""
    return obj


def _through_proxy(proxy: Any) -> Any:
    """Pickle a weak proxy as the object behind it. By default, pickle would make a second, incomplete copy.

    One whose object has gone becomes None.
    """
    obj = internals.unproxied(proxy)
    return (itself, (obj,)) if obj is None or isinstance(obj, Nameable) else proxy.__reduce_ex__(4)


def _even_without_owner(variable: Any) -> Any:
    """A device lists every variable that is left, and Brian2 cannot pickle one that has outlived its group."""
    if internals.unproxied(variable.owner) is None:
        variable.owner = None
    return variable.__reduce_ex__(4)


def register() -> None:
    for variable_type in (ArrayVariable, DynamicArrayVariable):
        copyreg.pickle(variable_type, _even_without_owner)
    for proxy_type in weakref.ProxyTypes:
        copyreg.pickle(proxy_type, _through_proxy)
    copyreg.pickle(SpikeQueue, lambda queue: (_queue, (internals.queue_neurons(queue), internals.queue_state(queue))))
    copyreg.pickle(type(datetime.datetime_CAPI), _without_pointer)
    for sample in (DynamicArray1D(1), DynamicArray((1, 1))):
        copyreg.pickle(type(sample), lambda array: (_array, (np.array(array.data),)))
