"""The control panel, driven through its widgets in an in-process IPython shell."""

import gc
import html
import random
import re
import threading
import weakref

import ipywidgets
import numpy as np
import pytest
from figure_inspection import get_texts
from sklearn.linear_model import LogisticRegression
from synthetic_tables import SIGNAL_COLUMNS, get_decisions_and_hits, make_signal_table

import nbboruta
from nbboruta.frontends.control_panel.widget_factories import iter_descendants
from nbboruta.options.definition import OPTIONS
from nbboruta.results.selected_features import count_selected_units
from nbboruta.views.family_rows import collapse_families
from nbboruta.views.html import render_overview
from nbboruta.views.summary import get_ranked_selected_labels

TIMEOUT_SECONDS = 60


@pytest.fixture
def open_panel(shell):
    panels = []

    def open_panel(frame=None, target="y", **options):
        shell.push({"df": make_signal_table() if frame is None else frame})
        panels.append(nbboruta.panel(shell.user_ns["df"], target, **options))
        return panels[-1]

    yield open_panel
    for panel in panels:
        panel.close()


def find_control(panel, label, widget_type=ipywidgets.ValueWidget):
    return next(
        widget
        for widget in iter_descendants(panel)
        if isinstance(widget, widget_type) and getattr(widget, "description", "") == label
    )


def click_button(panel, label):
    find_control(panel, label, ipywidgets.Button).click()
    return panel.wait()


def get_html(panel):
    return " ".join(
        widget.value for widget in iter_descendants(panel) if isinstance(widget, ipywidgets.HTML)
    )


def find_parent(panel, child):
    return next(
        widget for widget in iter_descendants(panel) if child in getattr(widget, "children", ())
    )


def find_search_field(panel, label):
    return find_parent(panel, find_control(panel, label)).children[1]


def is_field_shown(panel, label):
    return find_parent(panel, find_control(panel, label)).layout.display != "none"


def parse_table_labels(page):
    return set(re.findall(r'<tr><td class="nbb-label" title="(.*?)">', page.split("</table>")[0]))


def parse_selected_labels(page):
    return set(re.findall(r'"nbb-chip">(.+?)</code>', page.split("<h2>")[0]))


def create_blocking_options():
    """Return options that set `reached` in the third round, then block until `released` is set."""
    reached, released, calls = threading.Event(), threading.Event(), []

    def compute_importance(model, X, y):
        calls.append(1)
        if len(calls) > 2:
            reached.set()
            released.wait(TIMEOUT_SECONDS)
        return abs(model.coef_[0])

    return (
        reached,
        released,
        {"importance": compute_importance, "model": LogisticRegression(), "n_jobs": 1},
    )


def test_preview_shows_task_and_skipped_columns(open_panel):
    panel = open_panel(make_signal_table().assign(flat=1), target=None)
    assert "Choose the target" in get_html(panel)
    find_control(panel, "Target").label = "y"
    assert "Classification" in get_html(panel)
    assert "Skipped &#39;flat&#39;: constant" in get_html(panel)


def test_only_supported_options_are_shown_and_used(open_panel):
    panel = open_panel(max_rounds=9)
    assert not is_field_shown(panel, "Threshold")
    find_control(panel, "Method").value = "f-test"
    assert find_control(panel, "Number to select (k)").placeholder == "10"
    find_control(panel, "Number to select (k)").value = "3"
    assert is_field_shown(panel, "Threshold")
    assert not is_field_shown(panel, "Model")
    assert len(click_button(panel, "Run").selected) == 3
    assert panel.cell == "%%boruta --target y --method f-test --k 3\ndf"


@pytest.mark.parametrize("background", [True, False])
def test_cell_reproduces_resumed_run_with_manual_choices(shell, open_panel, background):
    frame = make_signal_table(noise_count=30).rename(
        columns={"a": 'it\'s "a"', "n0": "--k", "y": 7}
    )
    panel = open_panel(frame, 7, max_rounds=3, background=background)
    assert click_button(panel, "Run").selected == []
    assert "b" in click_button(panel, "Resolve tentative").selected
    assert "b" in click_button(panel, "Continue").confirmed
    for label, button in (("--k", "Keep"), ("b", "Drop")):
        find_control(panel, "Features").label = label
        click_button(panel, button)
    assert {'it\'s "a"', "--k", "b"} & set(panel.result.selected) == {'it\'s "a"', "--k"}
    assert "dropped by your choice" in get_html(panel)
    assert shell.run_cell(panel.cell).result.equals(panel.result.data)


@pytest.mark.parametrize("options", [{"method": "f-test", "k": 2}, {"method": "lasso"}])
def test_cell_reproduces_choices_that_rerun_method(shell, open_panel, options):
    panel = open_panel(make_signal_table(task="regression"), **options)
    first = click_button(panel, "Run").selected
    find_control(panel, "Features").label = "a"
    assert (
        click_button(panel, "Drop").selected
        == nbboruta.select(
            make_signal_table(task="regression"), "y", drop=["a"], **options
        ).selected
    )
    assert shell.run_cell(panel.cell).result.equals(panel.result.data)
    assert len(click_button(panel, "Select top k").selected) == 5
    assert shell.run_cell(panel.cell).result.equals(panel.result.data)
    assert click_button(panel, "Undo all").selected == first


def test_stopped_run_resumes_unaffected_by_form_and_table_edits(shell, open_panel):
    reached, released, options = create_blocking_options()
    panel = open_panel(**options)
    panel.run()
    assert reached.wait(TIMEOUT_SECONDS)
    panel.run()
    assert sum(thread.name == "nbboruta panel" for thread in threading.enumerate()) == 1
    find_control(panel, "Method").value = "lasso"
    shell.run_cell("df.loc[:, 'a'] = 0.0; del df['b']")
    panel.stop()
    released.set()
    assert (panel.wait().status, len(panel.result.history)) == ("stopped", 3)
    assert get_decisions_and_hits(click_button(panel, "Continue")) == get_decisions_and_hits(
        nbboruta.select(make_signal_table(), "y", **options)
    )
    assert panel.result.data.equals(make_signal_table()[[*SIGNAL_COLUMNS, "y"]])


def test_cell_reproduces_run_stopped_before_subset_search(shell, open_panel):
    reached, released, options = create_blocking_options()
    shell.push(options)
    panel = open_panel(k=4, **options)
    panel.run()
    assert reached.wait(TIMEOUT_SECONDS)
    panel.stop()
    released.set()
    stopped = panel.wait()
    assert (stopped.curve, len(stopped.selected)) == (None, 4)
    flags = set(re.findall(r"--[\w-]+", panel.cell))
    assert flags & {"--k", "--keep"} == {"--keep"}
    assert shell.run_cell(panel.cell).result.equals(stopped.data)


def test_rerunning_cell_closes_only_its_previous_panel(shell, open_panel):
    def open_in_cell(cell_id, request_id):
        shell.parent_header = {"metadata": {"cellId": cell_id}, "msg_id": request_id}
        return open_panel()

    panels = [open_in_cell("a", "1"), open_in_cell("b", "2")]
    panels += [open_in_cell("a", "3"), open_in_cell("a", "3")]
    assert [panel.comm is not None for panel in panels] == [False, True, True, True]


def test_close_during_run_releases_table_widgets_and_thread(shell):
    def count_open_widgets():
        return sum(
            isinstance(instance, ipywidgets.Widget) and instance.comm is not None
            for instance in gc.get_objects()
        )

    reached, released, options = create_blocking_options()
    widgets_before, frame = count_open_widgets(), make_signal_table()
    panel = nbboruta.panel(frame, "y", **options)
    panel.run()
    assert reached.wait(TIMEOUT_SECONDS)
    references = [weakref.ref(frame), weakref.ref(panel.result.required_dataset.table)]
    threading.Timer(0.05, released.set).start()
    panel.close()
    del frame
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert count_open_widgets() == widgets_before
    assert "nbboruta panel" not in [thread.name for thread in threading.enumerate()]


def test_export_requires_confirmation_to_overwrite(shell, open_panel, tmp_path):
    panel = open_panel()
    shell.push({"reduced": "existing"})
    click_button(panel, "Run")
    click_button(panel, "Export")
    assert shell.user_ns["reduced"] == "existing"
    click_button(panel, "Overwrite")
    assert list(shell.user_ns["reduced"]) == [*SIGNAL_COLUMNS, "y"]
    find_control(panel, "Report").value = str(tmp_path / "report.html")
    click_button(panel, "Save")
    assert "<table" in (tmp_path / "report.html").read_text("utf-8")


def test_error_is_displayed_and_cleared_by_next_run(open_panel):
    panel = open_panel()
    find_control(panel, "Significance level").value = "<7>"
    assert click_button(panel, "Run") is None
    assert "alpha takes a number above 0 and below 1; got &#39;&lt;7&gt;&#39;" in get_html(panel)
    find_control(panel, "Significance level").value = ""
    assert click_button(panel, "Run").confirmed == SIGNAL_COLUMNS
    assert panel.error is None


def test_wide_table_supports_search_filter_and_pagination(open_panel):
    panel = open_panel(make_signal_table(row_count=100, noise_count=2000))
    excluded = find_control(panel, "Exclude")
    assert len(excluded.options) < 210
    find_search_field(panel, "Exclude").value = "n19"
    excluded.label = "(all 111 matches)"
    assert len(click_button(panel, "Run").table) == 2002 - 111
    click_button(panel, "Next")
    assert "13 to 24 of 1,891" in get_html(panel)
    find_control(panel, "Find").value = "n188"
    assert "1 to 11 of 11" in get_html(panel)


def test_evaluate_compare_and_top_k(open_panel):
    panel = open_panel(cv=2)
    click_button(panel, "Run")
    assert click_button(panel, "Evaluate").evaluation.summary in get_html(panel)
    click_button(panel, "Compare")
    find_control(panel, "Votes").value = 5
    assert (
        click_button(panel, "Select by votes").selected
        == panel.comparison.selected(5)
        == SIGNAL_COLUMNS
    )
    assert len(click_button(panel, "Select top k").selected) == 5


def test_panel_from_magic_tracks_notebook_variables(shell):
    panel = shell.run_cell("%boruta --panel").result
    assert "There is no DataFrame" in get_html(panel)
    shell.push({"later": make_signal_table()})
    shell.run_cell("pass")
    find_control(panel, "Target").label = "y"
    assert click_button(panel, "Run").confirmed == SIGNAL_COLUMNS
    panel.close()


def get_code_cells(panel):
    return [
        html.unescape(cell) for cell in re.findall(r"<pre[^>]*>(.*?)</pre>", get_html(panel), re.S)
    ]


def select_top_k(panel, k):
    find_control(panel, "Top k").value = k
    return click_button(panel, "Select top k")


def test_top_k_can_increase_and_does_not_modify_form(open_panel):
    panel = open_panel(cv=2)
    first = click_button(panel, "Run")
    assert [len(select_top_k(panel, k).selected) for k in (3, 5, 2)] == [3, 5, 2]
    assert click_button(panel, "Undo all").selected == first.selected
    select_top_k(panel, 1)
    rerun_result = click_button(panel, "Run")
    assert (rerun_result.selected, rerun_result.options.keep, rerun_result.options.drop) == (
        first.selected,
        (),
        (),
    )


@pytest.mark.slow
def test_adjustments_cause_no_selection_bias_in_evaluation(open_panel):
    panel = open_panel(
        make_signal_table(row_count=100, noise_count=300).drop(columns=SIGNAL_COLUMNS), cv=2
    )
    click_button(panel, "Run")
    select_top_k(panel, 10)
    assert click_button(panel, "Evaluate").evaluation.score_selected < 0.62
    click_button(panel, "Compare")
    assert panel.comparison.results["boruta"].selected == []
    find_control(panel, "Votes").value = 1
    click_button(panel, "Select by votes")
    assert click_button(panel, "Evaluate").evaluation is None
    assert "no held-out rows" in str(panel.error)


def test_code_comparison_and_report_ignore_later_form_edits(shell, open_panel, tmp_path):
    panel = open_panel()
    result, cell = click_button(panel, "Run"), panel.cell
    assert panel._stale_notice.value == ""
    find_control(panel, "Target").label, find_control(panel, "Exclude").label = "n0", "a"
    shell.run_cell("df['b'] = 0.0")
    assert "form has changed" in get_html(panel)
    assert get_code_cells(panel) == ["%load_ext nbboruta", cell]
    click_button(panel, "Compare")
    assert panel.comparison.results["boruta"].selected == result.selected == SIGNAL_COLUMNS
    find_control(panel, "Report").value = str(tmp_path / "report.html")
    click_button(panel, "Save")
    assert "5 methods compared" in (tmp_path / "report.html").read_text("utf-8")


def test_generated_cells_override_config_defaults(shell, open_panel):
    frame = make_signal_table()
    panel = open_panel(frame.assign(duplicate=frame.a))
    result = click_button(panel, "Run")
    shell.run_cell("%config BorutaMagics.prune = 0.9\n%config BorutaMagics.method = 'lasso'")
    assert [shell.run_cell(cell).result for cell in get_code_cells(panel)][-1].equals(result.data)
    assert "duplicate" in result.selected


def test_double_click_neither_overwrites_nor_prompts_for_identical_content(
    shell, open_panel, tmp_path
):
    panel, path = open_panel(), tmp_path / "existing.html"
    path.write_text("existing")
    shell.push({"reduced": "existing"})
    click_button(panel, "Run")
    find_control(panel, "Report").value = str(path)
    for button_label in ("Export", "Save"):
        button = find_control(panel, button_label, ipywidgets.Button)
        button.click()
        button.click()
    assert (shell.user_ns["reduced"], path.read_text()) == ("existing", "existing")
    find_control(panel, "Variable").value = "fresh"
    click_button(panel, "Overwrite")  # the edit cancelled the pending overwrite
    assert path.read_text() == "existing"
    click_button(panel, "Export")
    click_button(panel, "Export")
    assert "fresh now holds" in get_html(panel)


def test_failed_run_keeps_previous_result(shell, open_panel):
    panel = open_panel()
    previous_result = click_button(panel, "Run")
    find_control(panel, "Target").label = "(none)"
    assert click_button(panel, "Run") is previous_result
    assert "needs a target" in str(panel.error)
    find_control(panel, "Target").label = "y"
    shell.run_cell(
        "scales = [1, 1]\ndef fail_third_call(model, X, y): return scales.pop() * X.std(axis=0)"
    )
    find_control(panel, "Importance").value = "fail_third_call"
    assert (
        click_button(panel, "Run") is previous_result
    )  # the failure occurs after two completed rounds
    assert "IndexError: pop from empty list" in get_html(panel)
    assert "<table" in get_html(panel)


def test_deleted_table_stays_selected_and_switching_tables_clears_search(shell, open_panel):
    panel = open_panel()
    shell.run_cell("other = df.iloc[:, [0] * 30].set_axis([f'x{i}' for i in range(30)], axis=1)")
    find_control(panel, "Data").value = "other"
    find_search_field(panel, "Target").value = "x1"
    shell.run_cell("del other")
    assert find_control(panel, "Data").label == "other (deleted)"
    assert click_button(panel, "Run") is None
    assert "other was deleted" in str(panel.error)
    find_control(panel, "Data").value = "df"
    assert [label for label, _ in find_control(panel, "Target").options] == [
        "(none)",
        *make_signal_table(),
    ]


def test_initial_table_survives_deletion_but_not_rebinding_of_variable(shell, open_panel):
    panel_with_rebound_name, latest_panel = open_panel(), open_panel()
    shell.run_cell("pass")
    shell.run_cell("del df")
    assert click_button(latest_panel, "Run").selected == SIGNAL_COLUMNS
    assert (
        click_button(panel_with_rebound_name, "Run") is None
    )  # `df` was rebound before it was deleted


def test_size_slider_previews_compact_curve(shell, open_panel):
    panel = open_panel(make_signal_table(row_count=200, noise_count=2))
    relevant = click_button(panel, "Run")
    compact = click_button(panel, "Compact")
    assert compact.selected == relevant.compact().selected
    assert panel.cell == "%%boruta --target y --compact\ndf"
    find_control(panel, "Size").value = 3
    assert f"ROC AUC {compact.curve.score[3]:.3g} out of fold" in get_html(panel)
    assert panel.result is compact
    top_three = click_button(panel, "Select top k")
    assert top_three.selected == compact.top(3).selected != compact.selected
    assert top_three.search_result == compact.search_result
    assert panel.cell == "%%boruta --target y --k 3\ndf"


def test_stopped_subset_search_keeps_previous_result(open_panel):
    reached, released = threading.Event(), threading.Event()

    def compute_score(model, X, y):
        reached.set()
        released.wait(TIMEOUT_SECONDS)
        return model.score(X, y)

    panel = open_panel(scoring=compute_score, n_jobs=1)
    before = click_button(panel, "Run")
    find_control(panel, "Compact", ipywidgets.Button).click()
    assert reached.wait(TIMEOUT_SECONDS)
    panel.stop()
    released.set()
    assert panel.wait() is before
    assert render_overview(before) in get_html(panel)


def add_text_column(frame):
    words = np.random.default_rng(0).choice([f"word{i}" for i in range(60)], (len(frame), 8))
    tones = np.where(frame.y == frame.y.iloc[0], "happy", "angry")
    return frame.assign(
        review=[" ".join([*row, tone]) for row, tone in zip(words, tones, strict=True)]
    )


def convert_to_survival(frame):
    durations = np.random.default_rng(0).exponential(np.exp(frame.a + frame.b))
    return frame.assign(y=durations, died=frame.index % 4 > 0)


# By name: a function that modifies the table, the target, and the options.
SCENARIOS = {
    "plain": (lambda frame: frame.assign(duplicate=frame.a + 0.1 * frame.n0), "y", {}),
    "given": (lambda frame: frame, "y", {"given": ["n0", "n1"]}),
    "families": (lambda frame: frame, "y", {"families": {"pair": ["a", "n0"]}}),
    "event": (convert_to_survival, "y", {"event": "died"}),
    "targets": (lambda frame: frame.assign(z=frame.n0 + frame.pop("n1")), ["y", "z"], {}),
    "text": (add_text_column, "y", {}),
}


def check_views_agree(shell, panel, report_path):
    result = panel.result
    selected = result.selected
    # The table and the report show a fully selected family under its title.
    shown_labels = set(get_ranked_selected_labels(result))
    rows = collapse_families(result)
    find_control(panel, "Show").value = "selected"
    assert parse_table_labels(get_html(panel)) == set(rows.index[rows.selected])
    assert set(result.table.index[result.table.selected]) == set(selected)
    if result.curve is not None and result.has_size_limit and selected:
        assert find_control(panel, "Size").value == count_selected_units(result)
    for button_label in ("Export", "Overwrite", "Save", "Overwrite"):
        click_button(panel, button_label)
    exported = shell.user_ns["reduced"]
    assert list(exported.drop(columns=list(result.schema.role_columns))) == selected
    assert get_code_cells(panel)[1] == panel.cell
    assert shell.run_cell(panel.cell.replace("\n", " --progress off\n")).result.equals(exported)
    assert parse_selected_labels(report_path.read_text("utf-8")) == shown_labels


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_table_slider_export_cell_and_report_agree_after_random_actions(
    shell, open_panel, tmp_path, scenario
):
    modify_table, target, options = SCENARIOS[scenario]
    rng, report_path = random.Random(scenario), tmp_path / "report.html"
    shell.push(options)  # the cell refers to a dict of families by its variable
    panel = open_panel(
        modify_table(make_signal_table(row_count=150, noise_count=4)), target, cv=2, **options
    )
    find_control(panel, "Report").value = str(report_path)
    edits = {
        "Method": ["boruta", "boruta", "f-test", "lasso"],
        "Maximum rounds": ["", "2"],
        "Significance level": ["", "", "0.2", "7"],
        "Prune at correlation": ["", "0.9"],
        "Top k": [1, 3, 5],
        "Votes": [1, 3, 9],
        "Number to select (k)": ["", "", "2"],
    }
    buttons = ["Run", "Run", "Continue", "Keep", "Drop", "Resolve tentative", "Undo all"]
    buttons += ["Select top k", "Select top k", "Compact", "Select by votes", "Compare"]
    click_button(panel, "Run")
    for button_label in rng.sample(buttons, 4):
        name = rng.choice(list(edits))
        find_control(panel, name).value = rng.choice(edits[name])
        for name in ("Features", rng.choice(["Keep", "Exclude", "Features"])):
            picker = find_control(panel, name)
            picker.value = rng.choice([value for _, value in picker.options])
        click_button(panel, button_label)
        assert panel.error is None or isinstance(panel.error, nbboruta.InputError)
        check_views_agree(shell, panel, report_path)


def test_closed_group_lists_its_settings_and_every_field_has_help(open_panel):
    panel = open_panel(fdr=0.1, compact=True)
    buttons = [w for w in iter_descendants(panel) if isinstance(w, ipywidgets.ToggleButton)]
    find_control(panel, "Exclude").label = "n0"
    summaries = {button.description for button in buttons if ":" in button.description}
    assert summaries == {"Test options: fdr=0.1", "Column options: exclude=n0"}
    buttons[0].value = buttons[1].value = True
    assert [button for button in buttons if button.value] == [buttons[1]]
    assert find_control(panel, "Compact", ipywidgets.Checkbox).value is True
    page = html.unescape(get_html(panel))
    assert [name for name, option in OPTIONS.items() if option.help not in page] == ["progress"]


@pytest.mark.parametrize("options", [{"given": ["n0", "n1"]}, {"families": {"f": ["a", "n0"]}}])
def test_size_controls_count_units(open_panel, options):
    panel = open_panel(cv=2, **options)
    click_button(panel, "Run")
    result = select_top_k(panel, 2)
    assert len(result.selected) > 2
    assert find_control(panel, "Top k").value == find_control(panel, "Size").value == 2
    assert click_button(panel, "Select top k").selected == result.selected
    assert "2 selected" in get_texts(result.plot("size"))
    assert "Selected: 2 features" in get_html(panel)
    find_control(panel, "Size").value = 1
    assert "Preview: 1 feature" in get_html(panel)


def test_dropping_a_given_column_is_refused(open_panel):
    panel = open_panel(given=["b"])
    result = click_button(panel, "Run")
    find_control(panel, "Features").label = "b"
    assert click_button(panel, "Drop") is result
    assert isinstance(panel.error, nbboruta.InputError)


def test_families_field_parses_quotes_and_refuses_plain_names(shell, open_panel):
    panel = open_panel(make_signal_table().rename(columns={"n0": "lab 1", "n1": "lab 2"}))
    for text in ("n2 n3", "'lab *"):
        find_control(panel, "Families").value = text
        assert click_button(panel, "Run") is None
        assert isinstance(panel.error, nbboruta.InputError)
    find_control(panel, "Families").value = """'lab *' "n*" """
    assert click_button(panel, "Run").options.families == ("lab *", "n*")
    assert shell.run_cell(panel.cell).result.equals(panel.result.data)


def test_invalid_scoring_fails_run_and_an_edit_hides_the_error(open_panel):
    panel = open_panel(scoring="roc_aux")
    assert click_button(panel, "Run") is None
    assert "roc_auc" in panel._message_area.value
    find_control(panel, "Metric").value = "roc_auc"
    assert panel._message_area.value == ""


def test_save_expands_home_and_explains_a_missing_directory(open_panel, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    panel = open_panel(method="f-test")
    click_button(panel, "Run").to_html("~/direct.html")
    for name in ("~/report.html", "~/absent/report.html"):
        find_control(panel, "Report").value = name
        click_button(panel, "Save")
    assert (tmp_path / "direct.html").read_bytes() == (tmp_path / "report.html").read_bytes()
    assert "its directory does not exist" in get_html(panel)
    monkeypatch.chdir(tmp_path)
    find_control(panel, "Report").value = "~draft.html"
    click_button(panel, "Save")
    assert (tmp_path / "~draft.html").is_file()


def test_advice_names_the_panels_button(open_panel):
    panel = open_panel(make_signal_table(noise_count=30), max_rounds=2)
    click_button(panel, "Run")
    assert "Press Continue to decide them" in get_html(panel)


def test_leak_is_shown_once_dropped_on_request_and_reported(open_panel, tmp_path):
    panel = open_panel(make_signal_table().assign(leak=lambda frame: frame.y), method="f-test", k=2)
    click_button(panel, "Run")
    click_button(panel, "Evaluate")
    assert get_html(panel).count("Possible leak") == 1
    find_control(panel, "Suspected leaks").value = "drop"
    result = click_button(panel, "Run")
    assert (result.selected, result.skipped) == (SIGNAL_COLUMNS, ["leak"])
    find_control(panel, "Report").value = str(tmp_path / "report.html")
    click_button(panel, "Save")
    assert result.provenance.fingerprint in (tmp_path / "report.html").read_text("utf-8")
