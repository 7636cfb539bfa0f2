import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mvdist.buffers import recycled_empty

SHAPE = (1024, 1024)


def test_memory_is_used_again_only_after_its_last_view_ends():
    first = recycled_empty(SHAPE, np.float64)
    first[:] = 1
    address, corner = first.ctypes.data, memoryview(first.T[:2, :2].view(np.int64).view(float))
    del first
    second = recycled_empty(SHAPE, np.float64)
    second[:] = 2
    assert corner.tolist() == [[1, 1], [1, 1]]
    del corner
    assert recycled_empty(SHAPE, np.float64).ctypes.data == address
    assert (pickle.loads(pickle.dumps(second)) == 2).all()


def test_threads_never_share_a_buffer():
    def stays_its_own(number):
        buffer = recycled_empty(SHAPE, np.int32)
        buffer[:] = number
        return (buffer == number).all()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(stays_its_own, range(120)))
