from tabpfn_ext.contexts.cache import ContextCache


def hits(cache, keys):
    missed = [key for key in keys if cache.get(key) is None]
    for key in missed:
        cache.offer(key, "context", size=1)
    return len(keys) - len(missed)


def test_a_repeated_scan_finds_as_many_contexts_as_fit():
    cache = ContextCache(room=7)
    assert [hits(cache, range(10)) for _ in range(4)] == [0, 7, 7, 7]


def test_contexts_that_are_asked_for_again_and_again_get_in():
    cache = ContextCache(room=3)
    hits(cache, "abc")
    assert [hits(cache, "xyz") for _ in range(4)][-1] == 3
    assert cache.size == 3
