"""The `%boruta` and `%%boruta` magics in an in-process IPython shell."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from sklearn.linear_model import LogisticRegression
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta.frontends.magics.request import MAGIC_FLAGS
from nbboruta.options.definition import OPTIONS
from nbboruta.options.flags import format_flag


@pytest.fixture
def namespace(shell):
    frame = make_signal_table().rename(columns={"y": "churn", "n0": "US$price {x}"})
    shell.push({"df": frame, "price": 3})
    return shell.user_ns


def run_cell(shell, cell):
    execution = shell.run_cell(cell)
    execution.raise_error()
    return execution.result


def test_cell_magic_uses_last_expression_as_table(shell, namespace):
    cell = """%%boruta --target churn --out reduced --result run # comment
half = df[:300]
half.drop(columns="b")"""
    assert run_cell(shell, cell) is None
    assert namespace["reduced"].equals(namespace["half"][["a", "churn"]])
    assert namespace["run"].sanity_message
    assert namespace["run"].sanity_message in repr(namespace["run"])


def test_line_magic_returns_frame_and_reads_local_variables(shell, namespace):
    run_cell(
        shell,
        """def reduce_table(local_frame):
    kept = %boruta local_frame --target churn --keep 'US$price {x}'
    return kept""",
    )
    assert list(run_cell(shell, "reduce_table(df)")) == [*SIGNAL_COLUMNS, "US$price {x}", "churn"]


def test_target_and_model_resolve_to_variables(shell, namespace):
    shell.push({"labels": namespace["df"].pop("churn"), "estimator": LogisticRegression()})
    run_cell(shell, "%boruta df --target labels --model estimator --seed 4 --result run")
    options = namespace["run"].options
    assert (namespace["run"].confirmed, options.model, options.random_state) == (
        SIGNAL_COLUMNS,
        namespace["estimator"],
        4,
    )


def test_config_defaults_apply_only_to_supporting_methods(shell, namespace):
    run_cell(shell, "%config BorutaMagics.max_rounds = 3\n%boruta df --target churn --result run")
    assert len(namespace["run"].history) == 3
    assert len(run_cell(shell, "%boruta df --target churn --method f-test --k 1").columns) == 2


def test_evaluate_and_compare_flags(shell, namespace):
    run_cell(shell, "%boruta df --target churn --evaluate --cv 3 --scoring accuracy --result run")
    assert namespace["run"].evaluation.folds.shape[0] == 3
    run_cell(
        shell, "%boruta df --target churn --compare boruta f-test --k 3 --votes 1 --out reduced"
    )
    assert len(namespace["reduced"].columns) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("df --target chrun", "Did you mean 'churn'"),
        ("dff --target churn", "Did you mean 'df'"),
        ("df --targt churn", "Did you mean '--target'"),
        ("df --target churn --method lassoo", "Did you mean 'lasso'"),
        ("df --target churn --alpha text", "alpha takes a number"),
        ("df --target my col", "Put quotes"),
        ("df --target 'churn", "not closed"),
        ("df --target churn --result 2x", "variable name"),
        ("df --target churn --result out", "different names"),
        ("df -t churn", "Flags start with --"),
        ("df", "needs a target"),
        ("price --target churn", "got int"),
        ("--target churn", "Name the DataFrame"),
    ],
)
def test_input_error_is_one_line_and_binds_no_variable(shell, namespace, line, message):
    with pytest.raises(UsageError, match=message) as error_info:
        shell.run_line_magic("boruta", line.replace(" --", " --out out --", 1))
    assert type(error_info.value) is UsageError
    assert "\n" not in str(error_info.value)
    assert "out" not in namespace


def test_error_in_cell_body_propagates_unchanged(shell, namespace):
    assert isinstance(
        shell.run_cell("%%boruta --target churn\ndf['missing']").error_in_exec, KeyError
    )


TOKENS = [
    format_flag(name)
    for name in [*OPTIONS, *MAGIC_FLAGS]
    if name not in ("panel", "rule", "compare")
]
TOKENS += ["churn", "a", "df", "f-test", "price"]
TOKENS += ["1", "0", "-1", "0.5", "nan", "'", "#", "", "(", "é"]


@settings(max_examples=100)
@given(tokens=st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=4))
def test_arbitrary_line_runs_or_raises_one_line_error(shell, tokens):
    frame = make_signal_table(row_count=60, noise_count=1).rename(columns={"y": "churn"})
    shell.push({"df": frame, "price": 3})
    try:
        shell.run_line_magic("boruta", " ".join(["df --progress off --target churn", *tokens]))
    except UsageError as error:
        assert len(str(error).splitlines()) == 1  # noqa: PT017


def test_help_starts_with_example_and_lists_every_flag(shell):
    text = shell.find_line_magic("boruta").__doc__
    assert "%%boruta --target churn" in text[:120]
    assert all(format_flag(name) in text for name in OPTIONS)


def get_completed_lines(shell, fragment):
    with provisionalcompleter():
        completions = list(shell.Completer.completions(fragment, len(fragment)))
    return {fragment[: completion.start] + completion.text for completion in completions}


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [
        ("%boruta df --max-r", "%boruta df --max-rounds"),
        ("%boruta df --target ch", "%boruta df --target churn"),
        ("%%boruta --exclude a ch", "%%boruta --exclude a churn"),
        ("%%boruta --method mutual-", "%%boruta --method mutual-info"),
    ],
)
def test_completion_includes_flags_and_values(shell, namespace, fragment, expected):
    assert expected in get_completed_lines(shell, fragment)


@pytest.mark.parametrize(
    ("prefix", "fragment", "expected"),
    [
        ("%boruta sales ", "--", [format_flag(name) for name in (*MAGIC_FLAGS, *OPTIONS)]),
        ("%boruta sales --target ", "", ["größe", "'net price'", "销售"]),
        ("x = %boruta sales --target ", "gr", ["größe"]),
        ("a = 1\nx = %boruta sales --keep größe ", "销", ["销售"]),
        ("%%boruta --target ", "net", ["'net price'"]),
        ("%%boruta --target ", '"net p', ['"net price"']),
        ("%%boruta --target=", "'n", ["'net price'"]),
        ("%boruta sales --model ", "es", ["estimator"]),
        ("%boruta sales --alpha ", "", [""]),
        ("%boruta ", "sa", ["sales"]),
    ],
)
def test_completion_lists_only_valid_candidates(shell, prefix, fragment, expected):
    sales = make_signal_table(noise_count=0).set_axis(["größe", "net price", "销售"], axis=1)
    shell.push({"sales": sales, "estimator": LogisticRegression()})
    assert get_completed_lines(shell, prefix + fragment) == {
        prefix + completion for completion in expected
    }


@pytest.mark.parametrize("body", ["dff", "# the table\ndff", "half = df[:9]\ndff"])
def test_unknown_variable_in_cell_body_suggests_close_match(shell, namespace, body):
    with pytest.raises(UsageError, match=r"^There is no variable 'dff'. Did you mean 'df'\?$"):
        shell.run_cell_magic("boruta", "--target churn", body)


def raise_interrupt(*_):
    raise KeyboardInterrupt


def run_until_interrupted(shell, line):
    shell.push({"run": "stale", "raise_interrupt": raise_interrupt})
    with pytest.raises(KeyboardInterrupt) as error_info:
        shell.run_line_magic("boruta", f"df --target churn --n-jobs 1 {line}")
    return str(error_info.value)


def test_interrupted_evaluation_or_comparison_binds_partial_result(shell, namespace):
    run_until_interrupted(shell, "--evaluate --scoring raise_interrupt --result run")
    assert (namespace["run"].status, namespace["run"].selected) == ("finished", SIGNAL_COLUMNS)
    run_until_interrupted(
        shell, "--compare f-test boruta --importance raise_interrupt --result run"
    )
    assert list(namespace["run"].results) == ["f-test"]
    run_until_interrupted(
        shell, "--compare boruta f-test --importance raise_interrupt --result run"
    )
    assert "run" not in namespace


def test_partial_result_snippet_needs_no_prior_import(shell, namespace):
    snippet = run_until_interrupted(shell, "--evaluate --scoring raise_interrupt").partition(": ")[
        2
    ]
    assert run_cell(shell, snippet).selected == SIGNAL_COLUMNS


def test_resume_and_compact_keep_sanity_message(shell, namespace):
    run_cell(shell, "%boruta df --target churn --result run")
    for adjusted_result in (namespace["run"].resume(1), namespace["run"].compact()):
        assert adjusted_result.sanity_message
        assert adjusted_result.sanity_message == namespace["run"].sanity_message


def test_votes_flag_sets_comparison_threshold(shell, namespace):
    line = "%boruta df --target churn --compare boruta lasso f-test --votes 1 --result run"
    reduced = run_cell(shell, line)
    assert namespace["run"].data().equals(reduced)
    assert (
        f"{reduced.shape[1] - 1} of 8 columns chosen by 1 or more" in namespace["run"]._repr_html_()
    )


def test_load_ext_imports_no_slow_library():
    program = """
import sys, IPython
IPython.InteractiveShell.instance().run_line_magic("load_ext", "nbboruta")
print({"numpy", "pandas", "sklearn", "lightgbm", "matplotlib", "ipywidgets"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("body", ["--out reduced\ndf", "--panel", "x = 1\n  --out reduced\ndf"])
def test_flags_in_the_cell_body_give_a_usage_error(shell, namespace, body):
    with pytest.raises(UsageError, match="Put every flag on the %%boruta line"):
        shell.run_cell_magic("boruta", "--target churn", body)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--target lables", "labels"),
        ("--target churn --model my_modle", "my_model"),
        ("--target churn --keep favorite", "favorites"),
        ("--target chrun", "churn"),
        ("--target churn --compact --scoring my_scorre", "my_scorer"),
        ("--target churn --compact --scoring roc_aux", "roc_auc"),
    ],
)
def test_close_matches_include_variables(shell, namespace, flags, expected):
    shell.push(
        {"labels": namespace["df"].churn, "my_model": LogisticRegression(), "favorites": ["a"]}
    )
    shell.push({"my_scorer": lambda model, X, y: model.score(X, y)})
    with pytest.raises(UsageError, match=f"Did you mean '{expected}'"):
        shell.run_line_magic("boruta", f"df {flags}")


def test_completion_continues_after_a_comma(shell, namespace):
    assert get_completed_lines(shell, "%boruta df --keep a,ch") == {"%boruta df --keep a,churn"}


def test_interrupt_in_cell_body_unbinds_result_and_prints_one_line(shell, namespace, capsys):
    shell.push({"run": "stale", "raise_interrupt": raise_interrupt})
    execution = shell.run_cell("%%boruta --target churn --result run\nraise_interrupt()")
    assert isinstance(execution.error_in_exec, KeyboardInterrupt)
    assert "run" not in namespace
    assert capsys.readouterr().out.splitlines() == [
        "KeyboardInterrupt: There is no partial result."
    ]


def test_error_advises_a_flag(shell, namespace):
    with pytest.raises(UsageError, match="Use --method f-test"):
        shell.run_line_magic("boruta", "df --target a --method chi2")


def test_concurrent_sanity_check_matches_the_sequential_one(shell, namespace):
    for name, job_count in (("sequential", 1), ("concurrent", -1)):
        shell.run_line_magic("boruta", f"df --target churn --n-jobs {job_count} --result {name}")
    assert namespace["sequential"].sanity_message == namespace["concurrent"].sanity_message != ""
