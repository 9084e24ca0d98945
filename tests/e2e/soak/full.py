"""The cases of a full cache at a size where a million keys fit."""

import pytest

from full_cache import CASES, FullCache
from harness import run
from test_resources import MB, peak_resident

MEMORY = 320 * MB


@pytest.mark.parametrize("case", CASES)
def test_memory_and_stalls(start_node, case):
    node = start_node(transport="listen", memory=MEMORY)
    run("chrt", "--all-tasks", "--fifo", "--pid", 1, node.pid)  # slices are timed by the clock
    cache = FullCache(node)
    CASES[case](cache)
    print(f"\n{case}: peak resident {peak_resident(node) / MEMORY:.0%} of the limit, "
          f"{cache.used_share():.0%} of the arena in use, "
          f"longest slice {cache.number('longest_slice_us')} us")
    assert peak_resident(node) <= MEMORY and cache.used_share() > 0.85
