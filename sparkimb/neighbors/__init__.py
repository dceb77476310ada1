"""The k-nearest-neighbor engine: a two-level inverted-file (IVF) index.

K-means divides the rows into segments, which are shuffled once into shards. The task that searches
a segment divides it into leaves. A query probes its nearest leaves for a radius, and then every
leaf whose lower bound is within that radius or, in an approximate search, a tuned fraction of it.

From the entry points down to the kernels:

* `kneighbors`, `result`: the public API, and what a search returns.
* `search`, `recall`: the choice between exact and approximate search, and recall tuning.
* `index`, `cost_model`: where a search runs, and on how many tasks.
* `sharded_search`, `shard_assignment`, `unsharded_search`: the movement of rows and queries.
* `phases`, `queries`: the steps of a search on one batch, and the merging of partial results.
* `local_index`, `segments`, `segment_index`, `lsh`: the choice of the rows that a query probes.
* `quantizer`, `dense_quantizer`, `support_bound`, `pca_bound`, `row_block`, `category_index`,
  `sparse_index`: kernels that prune pairs, each with its error bound.
* `collectors`: float64 ranking of the remaining pairs.
"""
