"""The write methods and deltas, as Python spells them."""

from datetime import timedelta

import pytest

import deltaic


def table(store, name):
    return sorted(store.read_table(name).fetchall())


def test_each_write_says_whether_it_changed_anything(store):
    rows = {"a": [1, 1], "b": ["x", "y"], "v": [10, 20]}
    for write, options in [
        ("append_table", {"pk": ("a", "b")}),
        ("merge_table", {"pk": ["a", "b"]}),
        ("write_table", {}),
    ]:
        assert getattr(store, write)(f"s.{write}", rows, **options)
        version = store.version
        assert not getattr(store, write)(f"s.{write}", rows, **options)
        assert (store.version, table(store, f"s.{write}")) == (version, [(1, "x", 10), (1, "y", 20)])


def test_a_repeated_key_or_an_absent_row_is_a_conflict(store):
    store.merge_table("t", {"id": [1], "v": [1]}, pk="id")
    with pytest.raises(deltaic.ConflictError):
        store.merge_table("t", {"id": [2, 2], "v": [5, 5]}, pk="id")
    with pytest.raises(deltaic.ConflictError):
        store.append_table("t", {"id": [1], "v": [2]})
    with pytest.raises(deltaic.ConflictError):
        store.apply_zset("t", {"id": [1], "v": [2], "_weight": [-1]})
    assert table(store, "t") == [(1, 1)]
    store.append_table("unchecked", {"id": [1, 1], "v": [1, 2]}, pk="id", fail_on_conflict=False)
    assert table(store, "unchecked") == [(1, 1), (1, 2)]


def test_a_copy_kept_by_deltas_equals_its_source(store):
    since = None
    for state in ({1: 10, 2: 20}, {1: 11, 3: 30}, {3: 30}):
        store.merge_table("t", {"id": list(state), "v": list(state.values())}, pk="id")
        delta = store.read_delta("t", since)
        assert delta.is_full == (since is None)
        store.apply_zset("copy", delta.zset, pk="id")
        since = delta.version
        assert table(store, "copy") == sorted(state.items())
    assert (delta.upserts.fetchall(), delta.deletes.fetchall()) == ([], [(1,)])
    assert "_weight" in repr(delta)


@pytest.mark.parametrize("retention", [{"retain_n": 1}, {"retain_t": timedelta(microseconds=1)}])
def test_a_reader_past_retention_gets_every_row(store, retention):
    for value in range(4):
        store.write_table("t", {"v": [-1, value]}, **retention)
    delta = store.read_delta("t", since=1)
    assert (delta.is_full, sorted(delta.upserts.fetchall())) == (True, [(-1,), (3,)])


@pytest.mark.parametrize("weights", [[2**62] * 4 + [1], [-(2**63)]])
def test_weights_whose_sum_could_overflow_are_refused(store, weights):
    with pytest.raises(deltaic.InputError, match=r"t: a _weight of .* is past the limit"):
        store.apply_zset("t", {"a": [2] * len(weights), "_weight": weights})
    assert store.version == 0
