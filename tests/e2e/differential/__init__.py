"""Random commands for Shrike and Redis. Importing a family's module registers its generators."""

from . import hashes, keys, lists, server, sets, strings, transactions, zsets

FAMILIES = [hashes, keys, lists, server, sets, strings, transactions, zsets]
