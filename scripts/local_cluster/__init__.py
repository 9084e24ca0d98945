"""etcd, nodes and proxies on one machine, each in a network namespace of its own."""
