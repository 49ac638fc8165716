from tests.ops.dsl import Case, Op, f32, i32, strings

LOSS = Op("ScalarSummary", [strings("loss"), f32(0.25)])
SPREAD = Op("HistogramSummary", [strings("spread"), i32([1, 2])])

CASES = [
    Case("ScalarSummary", "several", [strings(["a", "b"]), i32([0, -3])]),
    Case("ScalarSummary", "too_few_tags", [strings(["a"]), f32([1, 2])]),
    Case("HistogramSummary", "mixed", [strings("h"), f32([[0, -1.5, 2], [2, 2.125, 1024]])]),
    Case("HistogramSummary", "empty", [strings("h"), f32([])]),
    Case("HistogramSummary", "infinite", [strings("h"), f32([float("inf")])]),
    Case("MergeSummary", "two", [LOSS, SPREAD]),
    Case("MergeSummary", "repeated_tag", [LOSS, LOSS]),
    Case("MergeSummary", "not_a_summary", [strings("text")]),
]
