"""The panel's tabs for adjusting, evaluating and comparing a result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence

import ipywidgets as widgets

from nbboruta.frontends.control_panel.controller import PanelController
from nbboruta.frontends.control_panel.option_controls import ArgumentControl
from nbboruta.frontends.control_panel.panes import SizePane
from nbboruta.frontends.control_panel.run_state import RunState
from nbboruta.frontends.control_panel.widget_factories import (
    LabelPicker,
    attach_help,
    create_box,
    create_button,
    create_column,
    create_field,
    create_html_area,
    create_row,
    observe_value,
    set_visible,
)
from nbboruta.frontends.result import Result
from nbboruta.frontends.studies import Comparison, Evaluation, Stability
from nbboruta.methods.snapshot import RunStatus
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.options.definition import BUILT_IN_MODELS, OPTIONS
from nbboruta.options.methods import DEFAULT_FOLD_COUNT, METHODS
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.comparison import DEFAULT_COMPARISON_METHODS

_INITIAL_TOP_K = 5
_INITIAL_MIN_VOTES = len(DEFAULT_COMPARISON_METHODS) // 2 + 1  # a majority


class ResultTab(ABC):
    widget: widgets.Box
    _buttons: list[widgets.Button]

    def set_enabled(self, is_enabled: bool) -> None:
        for button in self._buttons:
            button.disabled = not is_enabled

    @abstractmethod
    def show_result(self, result: Result | None) -> None: ...


class AdjustTab(ResultTab):
    def __init__(self, controller: PanelController) -> None:
        self._controller = controller
        self._buttons = []
        self._feature_picker = LabelPicker(
            "Features", controller.dismiss_error, allow_multiple=True
        )
        self._top_k_field = create_field(widgets.IntText, "Top k", value=_INITIAL_TOP_K)
        self._tolerance_control = ArgumentControl("tolerance", {}, controller.dismiss_error)
        self._tolerance_field = attach_help(
            self._tolerance_control.widget, OPTIONS["tolerance"].help
        )
        self._size_pane = SizePane(self._set_top_k)
        votes_field = create_field(widgets.IntText, "Votes", value=_INITIAL_MIN_VOTES)
        for field in (self._tolerance_control.widget, self._top_k_field, votes_field):
            field.add_class("nbb-narrow")
        for field in (self._top_k_field, votes_field):
            observe_value(field, controller.dismiss_error)

        keep_button = self._add_button(
            "Keep", "Select these features regardless of their decision.", self._keep_features
        )
        drop_button = self._add_button(
            "Drop", "Omit these features regardless of their decision.", self._drop_features
        )
        self._resolve_button = self._add_button(
            "Resolve tentative",
            "Keep the tentative features whose median importance exceeds the best shadow's.",
            lambda state: state.apply_choices(tentative="resolve"),
        )
        undo_button = self._add_button(
            "Undo all", "Restore the run's original selection.", RunState.reset_choices
        )
        top_k_button = self._add_button(
            "Select top k",
            "Select only the best k features.",
            lambda state: state.select_top_k(self._top_k_field.value),
        )
        self._compact_button = self._add_button(
            "Compact",
            "Select the smallest subset that retains the score.",
            lambda state: state.select_compact_subset(self._tolerance_control.value),
        )
        votes_button = self._add_button(
            "Select by votes",
            "Select the features with enough votes in the comparison.",
            lambda state: state.select_by_votes(votes_field.value),
        )

        size_row = create_row(
            self._tolerance_field,
            self._compact_button,
            attach_help(self._top_k_field, "The number of features. A family counts as one."),
            top_k_button,
        )
        controls = create_column(
            size_row,
            self._size_pane.controls,
            create_row(self._feature_picker.widget, keep_button, drop_button),
            create_row(
                attach_help(votes_field, "How many compared methods must select a feature."),
                votes_button,
                self._resolve_button,
                undo_button,
            ),
        )
        plot_column = create_column(self._size_pane.plot)
        self.widget = create_box(widgets.HBox, "nbb-split", controls, plot_column)

    def show_result(self, result: Result | None) -> None:
        if result is None or result.status != RunStatus.RUNNING:
            self._feature_picker.set_labels([] if result is None else list(result.table.index))
            self._show_supported_controls(result)
            if state := self._controller.run_state:  # an empty field means the run's tolerance
                run_options = resolve_options(state.config.options)
                self._tolerance_control.show_default(run_options.tolerance)
        self._size_pane.show_result(result)

    def _show_supported_controls(self, result: Result | None) -> None:
        method = result.settings.method_spec if result else None
        has_compact = method is not None and method.has_option("compact")
        set_visible(self._resolve_button, method is not None and method.has_option("tentative"))
        set_visible(self._compact_button, has_compact)
        set_visible(self._tolerance_field, has_compact)

    def _add_button(
        self, label: str, tooltip: str, adjust: Callable[[RunState], RunState]
    ) -> widgets.Button:
        button = create_button(label, tooltip, lambda: self._controller.adjust_selection(adjust))
        self._buttons.append(button)
        return button

    def _set_top_k(self, k: int) -> None:
        self._top_k_field.value = k

    def _keep_features(self, state: RunState) -> RunState:
        labels = self._pop_picked_labels()
        return state.apply_choices(keep=labels) if labels else state

    def _drop_features(self, state: RunState) -> RunState:
        labels = self._pop_picked_labels()
        return state.apply_choices(drop=labels) if labels else state

    def _pop_picked_labels(self) -> tuple[Hashable, ...]:
        labels = self._feature_picker.selected_labels
        self._feature_picker.value = ()
        return labels


class _StudyTab(ResultTab):
    """A row of controls above a rendered evaluation, stability assessment or comparison."""

    def __init__(self, controls: Sequence[widgets.DOMWidget], button: widgets.Button) -> None:
        self._study: Evaluation | Stability | Comparison | None = None
        self._study_area = create_html_area()
        self._buttons = [button]
        self.widget = create_column(create_row(*controls, button), self._study_area)

    def _show_study(
        self, study: Evaluation | Stability | Comparison | None, result: Result | None
    ) -> None:
        if study is self._study:
            return
        if study is None or result is None:
            self._study_area.value = ""
        elif isinstance(study, Stability):
            self._study_area.value = study.render_section()
        else:  # the overview above the tabs has the result's warnings
            self._study_area.value = study.render_section(result.diagnostics)
        self._study = study


class EvaluateTab(_StudyTab):
    def __init__(self, controller: PanelController, variables: Mapping[str, object]) -> None:
        self._controls = controls = {
            name: ArgumentControl(name, variables, controller.dismiss_error)
            for name in ("scoring", "cv")
        }

        def start_evaluation() -> None:
            controller.start_evaluation({name: control.value for name, control in controls.items()})

        tooltip = "Cross-validate a model on all columns and on the selected columns."
        button = create_button("Evaluate", tooltip, start_evaluation)
        super().__init__(
            [attach_help(control.widget, OPTIONS[name].help) for name, control in controls.items()],
            button,
        )

    def show_result(self, result: Result | None) -> None:
        self._show_study(result.evaluation if result else None, result)
        if result is not None and result.status != RunStatus.RUNNING:
            problem, settings = result.required_dataset.problem, result.settings
            if problem.has_target:
                metric = resolve_scoring_name(problem, settings.scoring)
                self._controls["scoring"].show_default(metric)
            fold_count = settings.cv if isinstance(settings.cv, int) else "your splitter"
            self._controls["cv"].show_default(
                DEFAULT_FOLD_COUNT if settings.cv is None else fold_count
            )


class StabilityTab(_StudyTab):
    def __init__(self, controller: PanelController) -> None:
        tooltip = "Repeat the selection on resamples and, with time, analyze each period."
        button = create_button("Assess stability", tooltip, controller.start_stability_assessment)
        super().__init__([], button)

    def show_result(self, result: Result | None) -> None:
        self._show_study(result.stability if result else None, result)


class CompareTab(_StudyTab):
    def __init__(self, controller: PanelController) -> None:
        method_picker = LabelPicker("Methods", controller.dismiss_error, allow_multiple=True)
        method_picker.set_labels([*METHODS, *BUILT_IN_MODELS])
        method_picker.value = DEFAULT_COMPARISON_METHODS
        button = create_button(
            "Compare",
            "Run these methods, or Boruta with these models, on the result's table and options.",
            lambda: controller.start_comparison(method_picker.selected_labels),
        )
        super().__init__([method_picker.widget], button)

    def show_result(self, result: Result | None) -> None:
        self._show_study(result.comparison if result else None, result)
