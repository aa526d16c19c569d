from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import hmmident as hi
from tests.local.likelihood.zoo import ZOO, free


def answers(executor):
    fitted = hi.fit(free(2, 3), ZOO["symbols"].sample(300, rng=0), rng=1, starts=4, executor=executor)
    rates = hi.batch(hi.entropy_rate, [ZOO["mixture"]] * 2, executor=executor, rng=1, tolerance=0.1)
    assert rates[0].value != rates[1].value
    return fitted.to_dict(), [rate.value for rate in rates]


def test_a_seed_gives_one_result_on_any_executor():
    expected = answers(None)
    with ThreadPoolExecutor(2) as threads:
        assert answers(threads) == expected
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster, Client(cluster) as client:
        assert answers(client) == expected


def test_tuples_are_arguments_and_errors_name_their_item():
    model = ZOO["symbols"]
    assert hi.batch(hi.divergence_rate, [(model, model)], length=2)[0].value == 0
    with pytest.raises(hi.ModelError, match="item 1"):
        hi.batch(hi.entropy_rate, [model, free(2, 2)], length=1)
