import pytest

from nbboruta.options.advice import adapt_advice, use_interface


@pytest.mark.parametrize(
    ("message", "magic", "panel"),
    [
        (
            "Pass groups='store id' or rows=\"independent\".",
            "Pass --groups 'store id' or --rows independent.",
            "Set Groups = 'store id' or Row structure = \"independent\".",
        ),
        (
            "Got k=3 and compact=True.",
            "Got --k 3 and --compact.",
            "Got Number to select (k) = 3 and Compact = True.",
        ),
        ("Call result.compact().", "Pass --compact.", "Press Compact in the Adjust tab."),
    ],
)
def test_advice_is_restated_for_each_interface(message, magic, panel):
    for interface, expected in {"python": message, "magic": magic, "panel": panel}.items():
        with use_interface(interface):
            assert adapt_advice(message) == expected


def test_labels_and_other_parameters_are_unchanged():
    message = "The target's column 'time=3' has bootstrap=True, groups=None and SVC(alpha=1)."
    with use_interface("magic"):
        assert adapt_advice(message) == message
