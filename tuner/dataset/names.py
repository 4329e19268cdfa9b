"""The usual names of columns."""

USUAL: dict[str, tuple[str, ...]] = {
    "input": (
        "input",
        "question questions prompt query instruction problem utterance messages conversation conversations inputs "
        "input_text user_input user_message user_query customer_message",
        "text message sentence request",
        "body content review ticket comment tweet email description task user q",
    ),
    "expected": (
        "expected",
        "expected_output expected_answer expected_response expected_result expected_label ideal ideal_answer target "
        "targets ground_truth gold gold_answer gold_label reference_answer correct_answer",
        "answer answers",
        "output completion response reply solution reference a",
        "label_text label_name",
        "label labels",
    ),
    "class": ("class", "category intent queue", "label_text label_name", "label", "topic sentiment"),
    "id": ("id", "case_id test_id task_id question_id sample_id example_id", "uid uuid"),
    "split": ("split",),
    "group": ("group", "group_id conversation_id thread_id"),
    "complexity": ("complexity", "difficulty"),
    "tags": ("tags", "tag"),
    "rubric": ("rubric", "rubrics criteria"),
    "checks": ("checks",),
    "image": ("image", "images image_url image_path"),
    "vars": ("vars", "variables metadata"),
    "setup": ("setup",),
    "tools": ("tools", "functions"),
    "choices": ("choices",),
}
"""For each part of a case, its names from the surest to the least sure. Two of one rank are ambiguous."""

KNOWN = frozenset(name for ranks in USUAL.values() for rank in ranks for name in rank.split())
