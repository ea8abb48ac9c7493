"""The output of `help`, `inspect.signature`, `dir` and Tab completion."""

import inspect
import pydoc
import re

import pytest
from IPython.core.completer import IPCompleter, provisionalcompleter
from synthetic_tables import make_signal_table

import nbboruta
from nbboruta.options.definition import OPTIONS, get_options_for_method

FUNCTIONS = [nbboruta.select, nbboruta.evaluate, nbboruta.compare, nbboruta.panel]
SELECTORS = [nbboruta.Selector, nbboruta.BorutaSelector, nbboruta.PowerShapSelector]
PUBLIC_METHODS = [
    method
    for public_class in (nbboruta.Result, nbboruta.Evaluation, nbboruta.Comparison)
    for _, method in inspect.getmembers(public_class, inspect.isfunction)
]
RESULT_MEMBER_NAMES = """X assess_stability choose compact comparison confirmed curve data
diagnostics evaluation history measure_drift notes options plot redundant rejected resume save
seconds selected skipped stability status table task tentative to_html top transform y"""


def get_qualified_name(public_object):
    return public_object.__qualname__


@pytest.fixture(scope="module")
def evaluation():
    return nbboruta.evaluate(make_signal_table(), "y", method="f-test", k=2, cv=2)


@pytest.mark.parametrize("public_object", FUNCTIONS, ids=get_qualified_name)
def test_signature_lists_every_option_with_default(public_object):
    parameters = inspect.signature(public_object).parameters
    assert {name: parameters[name].default for name in OPTIONS} == {
        name: option.default for name, option in OPTIONS.items()
    }
    help_text = pydoc.render_doc(public_object, renderer=pydoc.plaintext)
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    assert "max_rounds=100" in help_text
    assert all(option.help in " ".join(help_text.split()) for option in OPTIONS.values())


@pytest.mark.parametrize(
    "public_object",
    [*FUNCTIONS, nbboruta.load, *SELECTORS, *PUBLIC_METHODS],
    ids=get_qualified_name,
)
def test_docstring_lists_parameters_in_order_and_has_example(public_object):
    text = inspect.getdoc(public_object)
    documented = re.findall(r"^(\w+) : ", text.split("\nAttributes\n")[0], re.MULTILINE)
    assert documented == [
        name for name in inspect.signature(public_object).parameters if name != "self"
    ]
    assert "\nExamples\n--------\n>>> " in text


def test_selector_docstring_lists_only_supported_options():
    text = nbboruta.PowerShapSelector.__doc__
    assert {name for name in OPTIONS if f"\n{name} : " in text} == {
        *get_options_for_method("powershap")
    } - {"method"}
    assert re.search(r"^progress : .*default='off'$", text, re.MULTILINE)


@pytest.mark.parametrize("public_object", FUNCTIONS, ids=get_qualified_name)
def test_unknown_keyword_suggests_close_match(public_object):
    with pytest.raises(nbboruta.InputError, match="Did you mean 'max_rounds'"):
        public_object(make_signal_table(), "y", max_round=3)


def test_unsupported_option_is_rejected_at_default_value():
    with pytest.raises(nbboruta.InputError, match="cannot use max_rounds"):
        nbboruta.select(make_signal_table(), "y", method="f-test", max_rounds=100)


def test_result_dir_lists_only_documented_members(evaluation):
    assert dir(evaluation.result) == RESULT_MEMBER_NAMES.split()
    help_names = {name for name, *_ in pydoc.classify_class_attrs(nbboruta.Result)}
    assert {"resume", "selected"} <= help_names <= set(RESULT_MEMBER_NAMES.split())


@pytest.mark.parametrize("use_jedi", [True, False])
def test_completion_lists_only_documented_members(evaluation, use_jedi):
    completer = IPCompleter(namespace={"result": evaluation.result}, use_jedi=use_jedi)
    with provisionalcompleter():
        completed_names = {
            completion.text.split(".")[-1] for completion in completer.completions("result.", 7)
        }
    assert {name for name in completed_names if not name.startswith("__")} == set(
        RESULT_MEMBER_NAMES.split()
    )


def test_every_member_in_dir_exists(evaluation):
    comparison = nbboruta.compare(make_signal_table(), "y", ["f-test", "variance"], k=2)
    for instance in (evaluation.result, evaluation, comparison):
        assert [name for name in dir(instance) if not hasattr(instance, name)] == []
    assert {"votes_needed", "notes", "to_html"} <= set(dir(comparison))
    for study in (evaluation, comparison):
        assert hasattr(study, "render_section")
        assert "render_section" not in dir(study)
