"""The operators on graphs that DGL uses."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

SIZE = 30
#: The number of each edge, from one.
EDGES = np.cumsum(mask := np.random.RandomState(0).rand(SIZE, SIZE) < 0.3).reshape(SIZE, SIZE) * mask


def graph():
    return nd.array(EDGES, dtype="int64").tostype("csr")


def vertices(*numbers):
    return nd.array(numbers, dtype="int64")


def parts(arrays):
    return [[getattr(x, name).asnumpy().tolist() for name in ("data", "indptr", "indices")] for x in arrays]


def deterministic():
    lists = vertices(0, 3, 4, 9, 20), vertices(1, 2, 29)
    found = nd.contrib.edge_id(graph(), nd.arange(SIZE), nd.arange(SIZE)[::-1]).asnumpy().tolist()
    # With room for every neighbour, sampling leaves nothing to chance.
    ids, edges, hops = nd.contrib.dgl_csr_neighbor_uniform_sample(
        graph(), lists[1], num_args=2, num_hops=2, num_neighbor=SIZE, max_num_vertices=SIZE + 5
    )
    count = int(ids[-1].asscalar())
    compact = nd.contrib.dgl_graph_compact(edges, ids, graph_sizes=count, return_mapping=False)
    subgraphs = nd.contrib.dgl_subgraph(graph(), *lists, return_mapping=True)
    graphs = parts([nd.contrib.dgl_adjacency(graph()), *subgraphs, edges, compact])
    return found, graphs, ids[:count].asnumpy().tolist(), hops[:count].asnumpy().tolist()


def test_results_are_the_originals(original):
    assert deterministic() == original(deterministic)


def sample(weights=None, most=SIZE):
    params = {"num_hops": 2, "num_neighbor": 3, "max_num_vertices": most}
    if weights is None:
        return nd.contrib.dgl_csr_neighbor_uniform_sample(graph(), vertices(0, 5), **params)
    return nd.contrib.dgl_csr_neighbor_non_uniform_sample(
        graph(), nd.array(weights), vertices(0, 5), **params
    )


@pytest.mark.parametrize("most", [SIZE, 6])
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 1, SIZE)])
def test_a_sample_is_part_of_the_graph(weights, most):
    ids, edges, *rest = sample(weights, most)
    chosen = ids.asnumpy()[: ids[-1].asscalar()]
    kept = edges.asnumpy()[: len(chosen)]
    assert {0, 5} < set(chosen)
    assert ((kept == 0) | (kept == EDGES[chosen])).all()
    assert (kept != 0).sum(1).max() == 3
    _, mapping = nd.contrib.dgl_graph_compact(edges, ids, graph_sizes=len(chosen), return_mapping=True)
    np.testing.assert_array_equal(mapping.asnumpy(), kept[:, chosen])
    if weights is not None:
        np.testing.assert_allclose(rest[0].asnumpy()[: len(chosen)], weights[chosen], rtol=1e-6)


def test_samples_follow_the_seed_and_the_weights():
    def first_rows(seed, weights=None):
        mx.random.seed(seed)
        return np.array([sample(weights)[1].asnumpy()[0] != 0 for _ in range(200)])

    neighbours = EDGES[0] != 0
    assert (first_rows(1) == first_rows(1)).all()
    np.testing.assert_allclose(first_rows(2).mean(0)[neighbours], 3 / neighbours.sum(), atol=0.15)
    weights = np.ones(SIZE)
    never, always = np.flatnonzero(neighbours)[:2]
    weights[[never, always]] = 0, 1e9
    assert first_rows(3, weights).mean(0)[[never, always]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: nd.contrib.edge_id(graph(), vertices(SIZE), vertices(0)), "vertex 30 is not in a graph"),
        (lambda: nd.contrib.dgl_subgraph(graph(), vertices(-1), return_mapping=False), "vertex -1 is not"),
        (lambda: nd.contrib.dgl_subgraph(graph(), vertices(2, 1), return_mapping=False), "sorted"),
        (lambda: nd.contrib.dgl_adjacency(nd.ones((2, 2))), "must have csr"),
        (lambda: sample(most=1), "2 seeds"),
        (lambda: sample(-np.ones(SIZE)), "negative"),
        (
            lambda: nd.contrib.dgl_graph_compact(
                graph(), vertices(0, 1), graph_sizes=3, return_mapping=False
            ),
            "not sampled",
        ),
    ],
)
def test_bad_input_is_named(run, message):
    with pytest.raises(mx.MXNetError, match=message):
        run()
