from demur import drift


def test_the_algorithms_are_exported_by_name():
    assert {"Epochs", "Pool", "WindowedERM"} <= {*drift.__all__} <= vars(drift).keys()
    assert isinstance(drift.pool.init(2), drift.Pool)
