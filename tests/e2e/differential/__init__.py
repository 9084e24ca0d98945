"""Random commands for Shrike and Redis. Importing a family's module registers its generators."""

from . import keys, lists, server, strings, transactions

FAMILIES = [keys, lists, server, strings, transactions]
