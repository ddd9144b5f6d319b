"""Mapping a function over a thread pool."""

from collections.abc import Callable, Iterable

from joblib import Parallel, delayed

from equinet.io.cores import count_available_cores, get_thread_count


def map_in_threads[Input, Output](
    function: Callable[[Input], Output], inputs: Iterable[Input]
) -> list[Output]:
    """Return `function` of each of `inputs`, in order, computed on all available cores.

    Threads suffice because OpenCV, libsvm and NumPy release the GIL while they compute.
    """
    pool = Parallel(get_thread_count(count_available_cores()), prefer="threads")
    return list(pool(delayed(function)(value) for value in inputs))
