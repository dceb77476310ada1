from sparkimb import SMOTEENN, RandomUnderSampler, SamplerChain
from sparkimb.cli.work_estimate import format_estimates
from sparkimb.sampling.search_planning import estimate_searches


def format_lines(sampler, class_counts):
    lines = format_estimates(estimate_searches(sampler, class_counts, 200, 28))
    return [" ".join(line.split()) for line in "\n".join(lines).splitlines()]


def test_chain_has_a_row_per_step_and_a_total():
    # SMOTE compares all 1,000 x 1,000 pairs. ENN compares 15,000 rows with each of a million
    # queries: 15 + 25 + 100 s, and (1 + 7) million rows of 200 bytes.
    assert format_lines(SMOTEENN(), {0: 500_000, 1: 1_000})[1:] == [
        "step queries pairs compared core time shuffle size",
        "smote 1,000 1 million under 1 s 0 B",
        "edited_nearest_neighbours 1,000,000 15 billion 2 min 1.6 GB",
        "total 1,001,000 15 billion 2 min 1.6 GB",
    ]


def test_bounds_unknown_sizes_and_iterations_are_marked():
    chain = SamplerChain(steps=["renn", "smote", "tomek"])

    assert format_lines(chain, {0: 90, 1: 10})[2:] == [
        "repeated_edited_nearest_neighbours 90 9 thousand under 1 s 0 B",
        "smote at most 10 100 under 1 s 0 B",
        "tomek_links unknown unknown unknown unknown",
        "total unknown unknown unknown unknown",
        "Only the first iteration of repeated_edited_nearest_neighbours is counted.",
    ]


def test_random_sampler_has_no_search():
    assert format_lines(RandomUnderSampler(), {0: 9, 1: 3}) == [
        "Estimated work: no neighbor search."
    ]
