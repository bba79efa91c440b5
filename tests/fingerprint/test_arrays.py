import tracemalloc

import pytest

from keepwarm import fingerprint

np = pytest.importorskip("numpy")


def test_dtype_shape_order_and_mask_count():
    square = np.arange(4).reshape(2, 2)
    arrays = [square, square.T, square.ravel(), square.astype(">i8"), square.view("f8")]
    arrays += [
        square.astype(object),
        square[::-1],
        np.ma.array(square),
        np.ma.masked_less(square, 1),
    ]
    arrays += [np.empty((0, 2)), np.empty((2, 0)), np.array(1), np.int64(1), np.float32(1), 1]
    arrays += [square.view("M8[s]"), square.view("M8[ms]"), square.view("i4,i4"), square.dtype]
    assert len({fingerprint(each) for each in arrays}) == len(arrays)


def test_strides_and_padding_do_not_count():
    assert fingerprint(np.arange(10)[::2]) == fingerprint(np.arange(0, 10, 2))
    padded = np.dtype("i1,i8", align=True)
    clean, dirty = np.zeros(3, padded), np.full(48, 255, np.uint8).view(padded)
    dirty["f0"] = dirty["f1"] = 0
    assert fingerprint(clean) == fingerprint(dirty)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda array: array[:, ::2]])
def test_a_large_array_is_hashed_whole_and_without_a_copy(view):
    array = view(np.zeros((2000, 2000)))
    tracemalloc.start()
    before = fingerprint(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    array[777, 333] = 1
    assert fingerprint(array) != before
    assert peak < array.nbytes / 2
