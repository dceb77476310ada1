"""The schema of a `ColumnBatch`: the dtype, shape, meaning and producer of every column.

A batch has n rows. Shapes use d dense, s sparse and c categorical features, and k neighbors. A
column marked with * is optional: test for it with `in`, or pass it to `select` as `optional`.
Producers are modules of `data`, `neighbors`, `sampling`, `distributed` and `outliers`.
`metrics.score_histogram` documents the batches of score bins, which share no column with these.

Rows of a table
---------------
::

    column            dtype, shape     producer        meaning
    row_hash          uint64 (n, 2)    table           Hash of all values; duplicates share it
    class_index       int32 (n,)       table           Index into the class counts (see the note)
    duplicate_count   int64 (n,)       table, row_keys Known input rows with this `row_hash`
    row_key           uint64 (n,)      row_keys        Random key that differs between duplicates
    point_hash        uint64 (n, 2)    table           Hash of the label and the features
    dense_features    float64 (n, d)   feature_layout  Unscaled numbers; d may be 0
    sparse_features*  CSR (n, s)       feature_layout  Unscaled elements of sparse vectors
    category_hashes*  int64 (n, c)     feature_layout  Values that are compared only for equality
    missing_dense*    CSR (n, d)       missing         The original of each imputed dense value
    missing_sparse*   CSR (n, s)       missing         The original of each imputed sparse value
    c0, c1, ...*      Arrow (n,)       table           A passthrough column, under its alias
    c0_was_dense*     bool (n,)        feature_layout  Whether the vector in c0 was a dense one
    has_missing       bool (1,)        table           Sole column of a missing-value marker batch

A scan has no `row_key` until `expand_duplicates`, and a table without features has none of the
columns from `point_hash` to `missing_sparse`. `KMeansSMOTE` treats each (class, cluster) pair as a
class while it finds neighbors, so there `class_index` and the class counts refer to those pairs.

Neighbor search
---------------
::

    squared_radius*         float64 (n,)         any caller        Inclusive bound on a query's
                                                                   distances; negative skips it
    neighbors               NeighborRefs (n, k)  result            Nearest first; padded with -1
    squared_distance        float64 (n, k)       result            To `neighbors`; padded with inf
    query_squared_distance  float64 (n,)         local_index       To the nearest query that found
                                                                   this row
    segment_id*             int32 (n,)           segments          A row's segment, or a query's
                                                                   primary segment
    query_id*               uint64 (n, 2)        queries           Hash of a query and its radius
    merge_shard_id*         int32 (n,)           sharded_search    Where its results are merged
    required_effort*        float32 (n, t)       local_index       To find a neighbor, for each of
                                                                   t ways to probe

The rows of `neighbors` have `IDENTITY_COLUMNS` and the requested `neighbor_columns`.

Sampling and outliers
---------------------
::

    other_class_count     int64 (n,)      interpolating     Neighbors that have another class
    weight                integer (n,)    allocation        Relative share of the synthetic rows
    repeat_count*         int64 (n,)      allocation        Multiplicity of the row, by default 1
    draw_offset           int64 (n,)      generation        Index of the first of those repeats
    sort_key              uint64 (n,)     order_statistics  The smallest keys are selected
    group                 integer (n,)    order_statistics  The group within which they are ranked
    nearest_prototype     uint64 (n,)     condensed         `row_key` of the nearest kept row
    is_misclassified      bool (n,)       condensed         Whether that row has another class
    query_hash            uint64 (n, 2)   neighbor_lists    `row_hash` of the list's owner
    query_key             uint64 (n,)     neighbor_lists    `row_key` of the list's owner
    rank                  int64 (n,)      neighbor_lists    Position in that list, from 0
    multiplicity          Arrow long (n,) sample            Input rows with this `row_hash`
    u                     Arrow double    sample            Uniform number from `row_hash`
    kth_squared_distance  float64 (n,)    dbscan            To the k-th nearest neighbor

Summaries
---------
A row describes a batch, a group or a query, and is collected to the driver::

    row_count            int64 (n,)       dataset, distance    Rows summarized
    present_count        int64 (n, d)     distance, missing    Values that are not missing
    origin               float64 (n, d)   distance             The first row summarized
    mean                 float64 (n, d)   distance             Mean offset from `origin`
    squares              float64 (n, d)   distance             Sum of squared deviations
    sparse_sums*         CSR (n, s)       distance             Sum of the values
    sparse_squares*      CSR (n, s)       distance             Sum of the squared values
    standard_deviations  float64 (n, d)   smoothing            Within a class
    minimum              float64 (n, d)   indicators, missing  Of the present values
    maximum              float64 (n, d)   indicators           Of the present values
    offset_sum           float64 (n, d)   missing              Sum of the offsets from `minimum`
    has_third_value      bool (n, d)      indicators           A value lies between the extremes
    binary_flags*        CSR int8 (n, s)  indicators           1 if all nonzeros are 1, else -1
    mean_distance        float64 (n,)     clusters             Over the pairs of a group
    is_tuning            bool (n,)        recall               False for a holdout query's pair
"""

#: The columns that identify a keyed row and its class.
IDENTITY_COLUMNS = ("row_hash", "row_key", "class_index", "duplicate_count")
#: The size of those columns and `point_hash`, for one row.
IDENTITY_BYTES = 52
#: The columns that distances are computed from. Only the first is always present.
FEATURE_COLUMNS = ("dense_features", "sparse_features", "category_hashes")
MISSING_COLUMNS = ("missing_dense", "missing_sparse")
