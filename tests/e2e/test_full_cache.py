"""Writes go on in a full cache, its memory stays in use, and it keeps the keys that are wanted."""

import pytest

from full_cache import CASES, FullCache

pytestmark = pytest.mark.unsanitized
VALUE = "v" * 1900


@pytest.fixture
def cache(start_node):
    return FullCache(start_node(transport="listen", memory="64mb"))


@pytest.mark.parametrize("case", CASES)
def test_writes_succeed_and_memory_stays_in_use(cache, case):
    CASES[case](cache)
    assert cache.used_share() > 0.7


def test_keys_that_are_asked_for_again_outlast_a_scan(cache):
    wanted = [f"wanted:{number}" for number in range(500)]
    assert cache.wire.call("MGET", *wanted) == [None] * len(wanted)
    cache.wire.pipeline(*(["SET", key, VALUE] for key in wanted))
    assert cache.wire.call("TOUCH", *wanted) == len(wanted)
    cache.fill(len(VALUE), 2)
    assert cache.wire.call("EXISTS", *wanted) > 0.95 * len(wanted)


def test_keys_that_were_read_once_make_way_for_those_not_yet_read(cache):
    count = cache.capacity // len(VALUE) // 10
    batches = [[f"{batch}:{number}" for number in range(count)] for batch in range(25)]
    for earlier, keys in zip([None] * 2 + batches, batches):
        cache.wire.pipeline(*(["SET", key, VALUE] for key in keys))
        assert earlier is None or cache.wire.call("TOUCH", *earlier) > 0.95 * count
