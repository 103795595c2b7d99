# cython: binding=False, boundscheck=False, wraparound=False, cdivision=True
"""Carries out the plans of a hook. A plan is a list of steps over registers, and has no loop or branch."""

cimport cython
cimport numpy as cnp
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uintptr_t
from numpy cimport npy_intp

from ..._base.ndarrays cimport item_at, may_overlap

import collections
import contextvars
import types
import warnings

import numpy as np

from ..._base import thresholds
from ..._base.numpy_warnings import current_errstate
from ..._fusion.builder import ignored_in  # no cimport, since free-threaded Python leaves that module uncompiled
from ..._placement.scope import current_scope
from ..._runtime.executor import current_runtime
from ..cancellation import check_cancelled

cnp.import_array()


cdef extern from "Python.h":
    """
    #define has_generic_getattr(type) ((type)->tp_getattro == PyObject_GenericGetAttr)
    #define is_descriptor(object) (Py_TYPE(object)->tp_descr_get != NULL)
    """
    bint has_generic_getattr(PyTypeObject *type)
    bint is_descriptor(object member)
    PyObject *_PyType_Lookup(PyTypeObject *type, object name)


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject *type, cnp.dtype descr, int axes, npy_intp *shape, npy_intp *strides, void *data, int flags,
        PyObject *base,
    )
    npy_intp PyArray_CountNonzero(cnp.ndarray array)
    PyObject *PyDataType_METADATA(void *descr)


cpdef enum:
    CALL  # of a C function with no side effect
    CALL_CHECKED  # likewise, with NumPy's floating-point errors raised
    FAIL  # a guard that such a call fails
    PACK
    ITEM  # of a plain array, by a basic key
    ROUTINE  # a call on large arrays, which gives None to refuse
    LAUNCH
    WATCH_MASK  # pauses the plan if a mask selects little, since NumPy then computes little
    HAS_TYPE
    HAS_SIGNATURE
    IS
    EQUALS
    HAS_TRUTH

cpdef enum:  # the shapes of outputs
    WHOLE
    KEPT_AXIS
    DROPPED_AXIS

cdef enum:
    DONE
    MISMATCH  # another plan may fit
    DECLINED  # these arguments are known not to gain
    REFUSED  # these values cannot be fused, which may have taken some work to learn

cdef enum:
    MAX_AXES = 6
    MAX_PLANS = 8
    MAX_TRACES = 32
    FIRST_CREDIT = 8  # misses before a hook goes off
    CREDIT_FOR_A_RUN = 256
    MAX_CREDIT = 4096
    MAX_PAUSE = 64  # calls
    SPARSE = 8  # a mask that selects less than one in so many

FAILED = object()

cdef npy_intp SMALL = thresholds.FOR_SIX_OPS, MIDDLING = thresholds.FOR_THREE_OPS, LARGE = thresholds.FOR_ONE_OP
cdef object failed = FAILED
cdef object ndarray = np.ndarray
cdef object FunctionType = types.FunctionType, ModuleType = types.ModuleType
cdef tuple PLAIN_DESCRIPTORS = (
    types.FunctionType, types.MemberDescriptorType, staticmethod, type(collections.namedtuple("Pair", "a").a)
)
cdef object raising = contextvars.Context()
raising.run(np.seterr, all="raise")
cdef object get_filters = getattr(warnings, "_get_filters", None)


# What steps call. Each gives FAILED where Python would raise, or would run code of the user's.


def plain_attribute(owner, name):
    if type(owner) is ModuleType:
        return (<dict>owner.__dict__).get(name, failed)
    if not has_generic_getattr(Py_TYPE(owner)):
        return failed
    cdef PyObject *member = _PyType_Lookup(Py_TYPE(owner), name)
    if member != NULL and is_descriptor(<object>member) and type(<object>member) not in PLAIN_DESCRIPTORS:
        return failed
    return getattr(owner, name, failed)


def call_method_of(callee):
    cdef PyObject *member = _PyType_Lookup(Py_TYPE(callee), "__call__")
    return failed if member == NULL or type(<object>member) is not FunctionType else <object>member


def load_global(function, name):
    for namespace in (function.__globals__, function.__builtins__):
        if type(namespace) is not dict:
            break
        value = (<dict>namespace).get(name, failed)
        if value is not failed:
            return value
    return failed


def load_cell(function, position):
    return function.__closure__[position].cell_contents


cpdef object attempt(function, tuple arguments, context=None):
    """No signal handler runs inside a C function, so an exception here is the function's own."""
    try:
        return function(*arguments) if context is None else context.copy().run(function, *arguments)
    except Exception:
        return failed


cpdef int64_t signature_of(array) except -1:
    """All that a plan assumes of an array: its dtype, its rank, the order of its strides, and roughly its size.

    It is 0 for anything but a plain array with elements and axes, and in this machine's byte order.
    """
    if type(array) is not ndarray:
        return 0
    cdef int axis, other, axes = cnp.PyArray_NDIM(array)
    cdef npy_intp size = 1
    cdef npy_intp *shape = cnp.PyArray_DIMS(array)
    cdef npy_intp *strides = cnp.PyArray_STRIDES(array)
    cdef int64_t signature = cnp.PyArray_TYPE(array)
    if not 0 < axes <= MAX_AXES or signature > cnp.NPY_CDOUBLE or not cnp.PyArray_ISNOTSWAPPED(array):
        return 0
    if PyDataType_METADATA(cnp.PyArray_DESCR(array)) != NULL:
        return 0
    for axis in range(axes):
        size *= shape[axis]
        signature = signature << 2 | (0 if shape[axis] == 1 else 1 if strides[axis] > 0 else 2)
        for other in range(axis):
            signature <<= 2
            if shape[axis] > 1 and shape[other] > 1:
                signature |= (strides[other] > strides[axis]) + 2 * (strides[other] < strides[axis])
    signature = signature << 2 | ((size >= SMALL) + (size >= MIDDLING) + (size >= LARGE))
    return (signature << 1 | cnp.PyArray_ISCARRAY_RO(array)) << 3 | axes if size else 0


@cython.final
cdef class Step:
    cdef int kind
    cdef Py_ssize_t target, first
    cdef int64_t number
    cdef object payload
    cdef tuple operands, last_uses

    def __cinit__(self, int kind, Py_ssize_t target, tuple operands, payload, tuple last_uses):
        self.kind, self.target, self.operands, self.payload, self.last_uses = kind, target, operands, payload, last_uses
        self.first = operands[0] if operands else -1
        if kind == HAS_TYPE or kind == HAS_SIGNATURE:
            self.number = payload


cdef inline tuple gather(list registers, tuple operands):
    cdef Py_ssize_t position
    cdef tuple values = PyTuple_New(len(operands))
    for position in range(len(operands)):
        value = registers[<Py_ssize_t>operands[position]]
        Py_INCREF(value)
        PyTuple_SET_ITEM(values, position, value)
    return values


cdef bint may_warnings_raise() except -1:
    for entry in <list?>(warnings.filters if get_filters is None else get_filters()):
        if <str>entry[0] == "error" and issubclass(RuntimeWarning, entry[2]):
            return True
    return False


@cython.final
@cython.freelist(4)
cdef class Conditions:
    """Those of one call of a hook."""

    cdef object team, notify
    cdef int ignored
    cdef bint only_warns, jit
    cdef list warnings

    cdef bint read(self, scope) except -1:
        """False if fusion is off."""
        runtime = current_runtime(scope)
        self.jit = runtime.settings.jit
        self.ignored = ignored_in(current_errstate())
        self.only_warns = self.ignored >= 0
        if not self.only_warns:
            self.ignored = ~self.ignored
        pool = runtime.host.pool
        # Workers are idle while calls of to_thread have the cores, and would only take those from them.
        cdef Py_ssize_t callers = len(runtime.scheduler.budget.computing_calls) + (scope.call is None)
        if max(2 * callers, 2) <= <Py_ssize_t>pool.capacity and not runtime.closed:
            self.team, self.notify = pool.team, pool.request_help
        return runtime.fuses


cdef object new_array(cnp.dtype dtype, int axes, npy_intp *shape, tuple order):
    """``order`` has the axes from the outermost in memory, and is None for C's."""
    cdef npy_intp strides[MAX_AXES]
    cdef npy_intp stride = dtype.itemsize
    cdef int position, axis
    if order is not None:
        for position in range(axes - 1, -1, -1):
            axis = order[position]
            strides[axis] = stride
            stride *= shape[axis]
    Py_INCREF(dtype)  # the array takes this reference
    return PyArray_NewFromDescr(
        <PyTypeObject *>ndarray, dtype, axes, shape, NULL if order is None else &strides[0], NULL, 0, NULL
    )


cdef tuple with_small_parts_copied(tuple inputs, target):
    """A row of the target among the inputs would otherwise send all of the result through a temporary."""
    cdef npy_intp small = cnp.PyArray_SIZE(target) // 16
    for value in inputs:
        if type(value) is ndarray and cnp.PyArray_SIZE(value) <= small and may_overlap(value, target):
            break
    else:
        return inputs
    return tuple([item.copy() if type(item) is ndarray and item.size <= small else item for item in inputs])


@cython.final
cdef class Launch:
    """A run of one program, on the domain to which its inputs broadcast.

    ``outputs`` has a register, a dtype, a kind of shape and an order for each new array. ``target`` is the register of
    an array that takes one more output, or None. ``places`` has, for each op, where and when the statements do it.
    The warnings of ``fragile`` ops cannot be repeated as NumPy gives them.
    """

    cdef object program, builder, target
    cdef tuple inputs, outputs
    cdef list places
    cdef frozenset fragile
    cdef int axes
    cdef bint is_compiled

    def __cinit__(self, program, builder, int axes, tuple outputs, target, list places, frozenset fragile):
        self.program, self.builder, self.axes, self.outputs = program, builder, axes, outputs
        self.inputs, self.target, self.places, self.fragile = tuple(builder.inputs), target, places, fragile

    cdef bint broadcast(self, array, npy_intp *domain) noexcept:
        cdef int axis, offset = self.axes - cnp.PyArray_NDIM(array)
        cdef npy_intp length
        for axis in range(offset, self.axes):
            length = cnp.PyArray_DIM(array, axis - offset)
            if length != 1:
                if domain[axis] != 1 and domain[axis] != length:
                    return False
                domain[axis] = length
        return True

    cdef int run(self, list registers, Conditions conditions, bint wait) except -1:
        cdef npy_intp shape[MAX_AXES]
        cdef npy_intp rows[MAX_AXES]
        cdef int axis, kind
        cdef tuple output, inputs = gather(registers, self.inputs)
        target = None if self.target is None else registers[<Py_ssize_t>self.target]
        for axis in range(self.axes):
            shape[axis] = 1 if target is None else cnp.PyArray_DIM(target, axis)
        for value in inputs:
            if type(value) is ndarray and not self.broadcast(value, shape):
                return MISMATCH
        for axis in range(self.axes):
            rows[axis] = shape[axis] if axis < self.axes - 1 else 1
        cdef list outputs = []
        # A flag may yet hand the statement back to Python, which must then find its target as it was.
        cdef bint is_staged = target is not None and (
            len(self.fragile) > 0 or not conditions.only_warns or may_warnings_raise()
        )
        if is_staged and not cnp.PyArray_ISWRITEABLE(target):
            return REFUSED
        try:
            for output in self.outputs:
                kind = output[2]
                outputs.append(
                    new_array(output[1], self.axes - (kind == DROPPED_AXIS), &shape[0] if kind == WHOLE else &rows[0], output[3])
                )
                registers[<Py_ssize_t>output[0]] = outputs[len(outputs) - 1]
            if target is not None:
                outputs.append(np.empty_like(target) if is_staged else target)
        except MemoryError:
            return REFUSED
        domain = tuple([shape[axis] for axis in range(self.axes)])
        if wait and conditions.jit and not self.is_compiled:
            self.is_compiled = True
            self.program.compile_for(domain, inputs, outputs)
        if target is not None and not is_staged:
            inputs = with_small_parts_copied(inputs, target)
        try:
            run = self.program.run(
                domain, inputs, outputs, conditions.team, None, conditions.jit, conditions.notify, conditions.ignored
            )
        except OverflowError:  # from a cast to integers, which is fragile
            return REFUSED
        if run is None:
            return REFUSED
        if run.flags and not self.note_warnings(run, conditions, target is None or is_staged):
            return REFUSED
        if is_staged:
            cnp.PyArray_CopyInto(target, outputs[len(outputs) - 1])
        return DONE

    cdef bint note_warnings(self, run, Conditions conditions, bint may_refuse) except -1:
        found = self.builder.warnings(run, conditions.ignored)
        if found and may_refuse and (not conditions.only_warns or may_warnings_raise()):
            return False
        if conditions.warnings is None:
            conditions.warnings = []
        for position, text in found:
            if position in self.fragile:
                return False
            for place in self.places[position]:
                conditions.warnings.append((place[0], len(conditions.warnings), text, place))
        return True


@cython.final
cdef class Plan:
    """The registers start with the stack and the variables. ``outcomes`` is None if the plan is only there to decline."""

    cdef list steps, constants
    cdef tuple outcomes, stack
    cdef readonly str description
    cdef readonly Py_ssize_t runs
    cdef int pause, last_pause

    def __cinit__(self, steps, list constants, tuple outcomes=None, tuple stack=(), str description=""):
        self.steps = [Step(*step) for step in steps]
        self.constants, self.outcomes, self.stack, self.description = constants, outcomes, stack, description

    cdef int run(self, list outcomes, list stack, tuple arguments, scope, bint wait) except -1:
        cdef list registers = self.constants[:]
        cdef Py_ssize_t position, depth = len(stack)
        cdef Step step
        cdef Conditions conditions = None
        cdef int status
        for position in range(depth):
            registers[position] = stack[position]
        for position in range(2, len(arguments)):
            registers[depth + position - 2] = arguments[position]
        for step in self.steps:
            if step.kind >= HAS_TYPE:
                if not holds(step, registers[step.first]):
                    return MISMATCH
            elif step.kind == ITEM:
                try:
                    registers[step.target] = item_at(registers[step.first], registers[<Py_ssize_t>step.operands[1]])
                except (IndexError, ValueError, OverflowError):
                    return MISMATCH
            elif step.kind <= PACK:
                result = gather(registers, step.operands)
                if step.kind != PACK:
                    result = attempt(step.payload, <tuple>result, None if step.kind == CALL else raising)
                    if (result is failed) != (step.kind == FAIL):
                        return MISMATCH
                registers[step.target] = result
            elif step.kind == WATCH_MASK:
                mask = registers[step.first]
                if SPARSE * PyArray_CountNonzero(mask) < cnp.PyArray_SIZE(mask):
                    self.pause = MAX_PAUSE
            else:
                if conditions is None:
                    if self.pause > 0:
                        self.pause -= 1
                        return DECLINED
                    conditions = Conditions.__new__(Conditions)
                    if not conditions.read(scope):
                        return DECLINED
                if step.kind == LAUNCH:
                    status = (<Launch>step.payload).run(registers, conditions, wait)
                else:
                    result = registers[step.target] = attempt(step.payload, gather(registers, step.operands))
                    status = REFUSED if result is None or result is failed else DONE
                if status == REFUSED:
                    self.pause = self.last_pause
                    self.last_pause = min(2 * self.last_pause + 1, <int>MAX_PAUSE)
                if status != DONE:
                    return status
            for position in step.last_uses:
                registers[position] = None
        if self.outcomes is None:
            return DECLINED
        self.runs += 1
        self.last_pause = 0
        stack[:] = gather(registers, self.stack)
        outcomes.extend(gather(registers, self.outcomes))
        if conditions is not None and conditions.warnings:
            give_warnings(conditions.warnings, registers)
        return DONE


cdef inline bint holds(Step guard, value) except -1:
    if guard.kind == HAS_SIGNATURE:
        return type(value) is ndarray and signature_of(value) == guard.number
    if guard.kind == HAS_TYPE:
        return <int64_t><uintptr_t>Py_TYPE(value) == guard.number
    if guard.kind == IS:
        return value is guard.payload
    if guard.kind == EQUALS:
        return value == guard.payload
    return bool(value) is guard.payload


cdef give_warnings(list found, list registers):
    for _, _, text, (_, filename, line, function) in sorted(found):
        names = registers[function].__globals__
        registry = names.setdefault("__warningregistry__", {})
        warnings.warn_explicit(text, RuntimeWarning, filename, line, names.get("__name__", "<string>"), registry)


@cython.final
cdef class Hook:
    """The plans that start at one piece. ``trace`` makes another from the stack and the variables, or gives None."""

    cdef readonly bint on
    cdef object site, trace
    cdef list plans
    cdef int credit, traces
    cdef bint wait, has_fused

    def __cinit__(self, site, trace):
        self.site, self.trace, self.plans = site, trace, []

    def arm(self):
        self.credit = max(self.credit, <int>FIRST_CREDIT)
        self.wait = self.site.wait
        self.on = True

    def descriptions(self):
        return [plan.description for plan in self.plans if plan.runs]

    def run(self, *arguments):
        """It takes the outcomes, which are empty, the stack, and the variables. False if it has changed nothing."""
        cdef list outcomes = arguments[0], stack = arguments[1]
        cdef Plan plan
        cdef int status = MISMATCH
        scope = current_scope()
        if self.has_fused and scope.before_op is not None:
            check_cancelled()
        for plan in self.plans[:]:  # another thread may add one
            status = plan.run(outcomes, stack, arguments, scope, self.wait)
            if status != MISMATCH:
                break
        if status == MISMATCH and self.traces < MAX_TRACES:
            self.traces += 1
            plan = self.trace(stack, arguments[2:])
            if plan is not None:
                self.plans.insert(0, plan)
                del self.plans[MAX_PLANS:]
                if plan.outcomes is not None and not self.has_fused:
                    self.has_fused = True
                    check_cancelled()
                status = plan.run(outcomes, stack, arguments, scope, self.wait)
        if status == DONE:
            self.credit = min(self.credit + CREDIT_FOR_A_RUN, <int>MAX_CREDIT)
            return True
        self.credit -= 1
        if self.credit <= 0:
            self.on = False
            self.site.note_hook_off()
        return False
