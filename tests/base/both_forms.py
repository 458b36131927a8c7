"""Runs kernels compiled, and a sample of their calls as Python too, which must give the same bits.

Every kernel that some test reaches is checked, so a new one needs no test of its own for this.
"""

import threading
from collections import Counter

import numpy as np

from survroc._base.compiled import Kernel, arrays_in

# Of each kernel's calls on short arrays within one test file, these are compared.
SAMPLED_CALLS = {4**power for power in range(8)}
LONGEST = 3000


def compare_forms(monkeypatch):
    calls, call = Counter(), Kernel.__call__

    def sometimes_both(kernel, *arguments):
        # Other threads could see the arrays change and change back.
        if kernel.python_first and threading.current_thread() is threading.main_thread():
            calls[kernel] += 1
            if calls[kernel] in SAMPLED_CALLS:
                if all(each.size <= LONGEST for each in arrays_in(arguments)):
                    return both(kernel, arguments)
                calls[kernel] -= 1
        return call(kernel, *arguments)

    monkeypatch.setattr(Kernel, "__call__", sometimes_both)
    monkeypatch.setattr(Kernel, "seconds_in_python", np.inf)


def both(kernel, arguments):
    arrays = [each for each in arrays_in(arguments) if each.flags.writeable]
    before = [each.copy() for each in arrays]
    differs = f"{kernel.__module__}.{kernel.__name__} differs between Python and compiled code"
    try:
        with np.errstate(all="ignore"):
            in_python = kernel.python(*arguments)
    except (ArithmeticError, ValueError) as error:
        raise AssertionError(differs) from error
    expected = [each.copy() for each in arrays]
    for array, values in zip(arrays, before, strict=True):
        array[...] = values
    returned = kernel.compiled(any_order=False)(*arguments)
    np.testing.assert_equal(returned, in_python, differs)
    for array, values in zip(arrays, expected, strict=True):
        if array.tobytes() != values.tobytes():  # NaNs may differ in their bits.
            np.testing.assert_array_equal(array, values, differs)
    return returned
