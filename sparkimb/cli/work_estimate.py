"""The table of estimated search work that `resample --dry-run` prints."""

from collections.abc import Mapping, Sequence

from sparkimb.data.labels import Label
from sparkimb.data.table import LabeledTable
from sparkimb.display import format_text_table
from sparkimb.neighbors.cost_model import SearchCost
from sparkimb.progress.status import format_duration
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.search_planning import StepEstimate, estimate_searches

_HEADER = ["step", "queries", "pairs compared", "core time", "shuffle size"]
_COUNT_UNITS = ["", "thousand", "million", "billion", "trillion"]
_BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"]


def describe_search_work(
    sampler: Sampler, class_counts: Mapping[Label, int], table: LabeledTable
) -> list[str]:
    """Return the lines of the estimate. It uses only the statistics that `table` already has."""
    layout = table.feature_layout
    estimates = estimate_searches(sampler, class_counts, table.row_bytes, layout.n_dense_features)
    lines = format_estimates(estimates)
    if estimates and (layout.n_sparse_features or layout.categories):
        lines.append("The estimate is for dense features. Sparse or categorical ones add work.")
    return ["", *lines, ""]


def format_estimates(estimates: Sequence[StepEstimate]) -> list[str]:
    if not estimates:
        return ["Estimated work: no neighbor search."]
    rows = [_HEADER, *(_format_row(estimate.method, [estimate]) for estimate in estimates)]
    if len(estimates) > 1:
        rows.append(_format_row("total", estimates))
    iterative_methods = dict.fromkeys(
        estimate.method
        for estimate in estimates
        if any(search.has_iterations for search in estimate.searches)
    )
    return [
        "Estimated work of the neighbor searches, from a cost model:",
        format_text_table(rows),
        *(f"Only the first iteration of {method} is counted." for method in iterative_methods),
    ]


def _format_row(name: str, estimates: Sequence[StepEstimate]) -> list[str]:
    costs = [estimate.cost for estimate in estimates if estimate.cost]
    if len(costs) < len(estimates):
        return [name, *["unknown"] * (len(_HEADER) - 1)]
    cost = sum(costs, SearchCost())
    searches = [search for estimate in estimates for search in estimate.searches]
    prefix = "at most " * any(search.is_upper_bound for search in searches)
    return [
        name,
        f"{prefix}{sum(search.query_count for search in searches):,}",
        _format_quantity(cost.pair_count, _COUNT_UNITS),
        format_duration(cost.core_seconds) if cost.core_seconds >= 1 else "under 1 s",
        _format_quantity(cost.shuffled_bytes, _BYTE_UNITS),
    ]


def _format_quantity(value: float, units: Sequence[str]) -> str:
    """Round to two significant digits. Each of `units` is 1,000 times the previous one."""
    rounded = float(f"{value:.2g}")
    exponent = sum(rounded >= 1000**power for power in range(1, len(units)))
    return f"{rounded / 1000**exponent:,.10g} {units[exponent]}".rstrip()
