"""The number of CPU cores and threads that this process may use."""

import os

import cv2


def count_available_cores() -> int:
    """Return the core count after the CPU affinity and quota of a cluster job or container."""
    # Python reads the affinity but not the cgroup quota. OpenCV reads both, but only on Linux.
    return min(os.process_cpu_count() or 1, cv2.getNumberOfCPUs())


def get_thread_count(max_count: int = 8) -> int:
    """Return the minimum of the available cores, `max_count`, and `OMP_NUM_THREADS` if set."""
    thread_count = min(count_available_cores(), max_count)
    # The variable may be a list with one count for each nesting level.
    omp_setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if omp_setting.isdecimal() and int(omp_setting) > 0:
        return min(thread_count, int(omp_setting))
    return thread_count


def limit_opencv_threads() -> None:
    """Apply `OMP_NUM_THREADS` to OpenCV, which by itself only respects a container's quota."""
    cv2.setNumThreads(get_thread_count(cv2.getNumThreads()))
