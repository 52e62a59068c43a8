"""What must hold wherever the package is installed, for every frontend, Python and NumPy.

`test_package.py` and `make test-matrix` run this as a script in such an environment, which has no pytest.
"""

import os
import pickle
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np

NUMPY_NAMES = dict(vars(np))

import mxnet as mx  # noqa: E402 (it must not change the names above)

FRONTEND = tuple(map(int, mx.__version__.split(".")[:2]))
assert_equal = np.testing.assert_array_equal


class Installed(unittest.TestCase):
    def test_the_packaged_library_is_loaded_and_no_other(self):
        library = Path(sys.modules["mxrs"].__file__).resolve().with_name("libmxnet.so")
        mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
        assert {path for path in mapped if path.endswith("libmxnet.so")} == {str(library)}
        assert "MXNET_LIBRARY_PATH" not in os.environ

    def test_numpy_itself_is_untouched(self):
        assert sys.modules["numpy"] is np
        assert all(vars(np)[name] is value for name, value in NUMPY_NAMES.items())
        assert all(isinstance(vars(np)[name], type(np)) for name in vars(np).keys() - NUMPY_NAMES.keys())

    def test_numpy_scalars_are_parameters(self):
        x = mx.nd.ones((np.int64(2), 3)) * np.float32(0.5)
        assert_equal(x.reshape((np.int32(3), 2)).sum(axis=np.int64(0)).asnumpy(), [1.5, 1.5])

    def test_indexing(self):
        values = np.arange(24, dtype="float32").reshape(2, 3, 4)
        for index in [1, (0, slice(1, 3)), (slice(None), [0, 2]), ([1, 0], [2, 1], [3, 0])]:
            x, expected = mx.nd.array(values), values.copy()
            assert_equal(x[index].asnumpy(), values[index])
            x[index] = expected[index] = -1
            assert_equal(x.asnumpy(), expected)
        assert_equal(mx.nd.moveaxis(mx.nd.array(values), 0, -1).asnumpy(), np.moveaxis(values, 0, -1))

    def test_sparse_arrays_and_pickles(self):
        x = pickle.loads(pickle.dumps(mx.nd.array([[0, 2], [3, 0]]).tostype("csr")))
        assert_equal(mx.nd.sparse.dot(x, mx.nd.ones((2, 1))).asnumpy(), [[2], [3]])

    @unittest.skipIf(np.__version__.startswith("1.23"), "it still reads an array as a sequence")
    def test_numpy_reads_an_array(self):
        x = mx.nd.array([[1, 2], [3, 4]], dtype="int32")
        assert np.all(x > 0)
        assert not np.array_equal(x, x.T)
        assert (np.asarray(x).dtype, np.array(x, "float64").tolist()) == ("int32", [[1, 2], [3, 4]])

    @unittest.skipUnless("scipy" in sys.modules, "SciPy is not installed")
    def test_a_scipy_matrix_converts_without_a_warning(self):
        matrix = sys.modules["scipy.sparse"].csr_matrix(np.eye(2))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert_equal(mx.nd.array(matrix).asscipy().toarray(), np.eye(2))

    def test_records_take_arrays_as_labels(self):
        header, payload = mx.recordio.unpack(mx.recordio.pack((0, [1, 2], 7, 0), b"payload"))
        assert (list(header.label), header.id, payload) == ([1, 2], 7, b"payload")

    def test_a_module_learns(self):
        points = np.random.RandomState(0).randn(128, 2)
        batches = mx.io.NDArrayIter(points, (points[:, 0] > points[:, 1]).astype("float32"), 32)
        module = mx.mod.Module(
            mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
        )
        module.fit(batches, num_epoch=10, optimizer_params={"learning_rate": 0.5})
        assert module.score(batches, "acc")[0][1] > 0.95

    def test_a_network_is_exported_and_imported(self):
        net, x = mx.gluon.nn.HybridSequential(), mx.nd.random.uniform(shape=(2, 3, 6, 6))
        net.add(mx.gluon.nn.Conv2D(4, 3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dense(2))
        net.initialize()
        net.hybridize()
        expected = net(x).asnumpy()
        with tempfile.TemporaryDirectory() as folder:
            net.export(f"{folder}/net")
            again = mx.gluon.SymbolBlock.imports(
                f"{folder}/net-symbol.json", "data", f"{folder}/net-0000.params"
            )
        np.testing.assert_allclose(again(x).asnumpy(), expected, rtol=1e-5)

    def test_workers_load_batches(self):
        loader = mx.gluon.data.DataLoader(np.arange(6, dtype="float32"), batch_size=2, num_workers=1)
        assert_equal([batch.asnumpy() for batch in loader], [[0, 1], [2, 3], [4, 5]])

    def test_softmax_takes_its_axis_by_position(self):
        x = mx.nd.zeros((4, 2))
        result = mx.nd.softmax(x, 0) if FRONTEND == (1, 5) else mx.nd.softmax(x, None, 0)
        assert_equal(result.asnumpy(), np.full((4, 2), 0.25))

    @unittest.skipIf(FRONTEND < (1, 6), "it has no mx.np")
    def test_numpy_functions_that_were_operators(self):
        x = mx.np.array([1, 2, 3])
        assert_equal(mx.np.ones_like(x).asnumpy(), [1, 1, 1])
        assert_equal(mx.np.zeros_like(x).asnumpy(), [0, 0, 0])
        assert_equal(mx.np.broadcast_to(x, (2, 3)).asnumpy(), [[1, 2, 3], [1, 2, 3]])
        shuffled = mx.np.arange(50)
        mx.np.random.shuffle(shuffled)
        assert list(shuffled.asnumpy()) != sorted(shuffled.asnumpy()) == list(range(50))

    @unittest.skipIf(FRONTEND < (1, 6), "it has no 64-bit sizes")
    def test_large_tensors(self):
        assert mx.sym.var("x").infer_shape(x=(2**32 + 1, 2))[1] == [(2**32 + 1, 2)]

    @unittest.skipIf(FRONTEND < (1, 7), "it has no bfloat16")
    def test_bfloat16(self):
        bfloat16 = np.dtype([("bfloat16", np.uint16)])
        x = mx.nd.empty((2,), dtype=bfloat16)
        mx.nd.amp_cast(mx.nd.array([1.5, -2]), dtype=bfloat16, out=x)
        assert_equal(mx.nd.amp_cast(x.copy(), dtype="float32").asnumpy(), [1.5, -2])


if __name__ == "__main__":
    unittest.main()
