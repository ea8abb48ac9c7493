"""The schema covers every stored field, and pickles do not depend on the package's layout."""

import copy
import pickle
import re
from dataclasses import fields, is_dataclass
from importlib.util import module_from_spec
from typing import get_args, get_type_hints

import pytest
from synthetic_tables import make_signal_table

import nbboruta
from nbboruta.protocols import TRANSIENT
from nbboruta.results.serialization.legacy_paths import LegacyModuleFinder
from nbboruta.results.serialization.records import get_root_type
from nbboruta.results.serialization.schema import RECORD_TYPES, ROOT_TYPES, SELECTOR_KEYS

PUBLIC_CLASSES = (nbboruta.Result, nbboruta.Evaluation, nbboruta.Comparison, nbboruta.Stability)
TYPES_BY_CLASS = {record_type.python_type: record_type for record_type in RECORD_TYPES}
TYPES_BY_CLASS |= {public_class: get_root_type(public_class) for public_class in PUBLIC_CLASSES}


class CustomSelector(nbboruta.Selector):
    pass


def find_concrete_dataclasses(annotation):
    if not is_dataclass(annotation):
        return set().union(*map(find_concrete_dataclasses, get_args(annotation)))
    # A subclass without the decorator only overrides behaviour, and is not a stored record.
    subclasses = [cls for cls in annotation.__subclasses__() if "__dataclass_fields__" in vars(cls)]
    return set().union(*map(find_concrete_dataclasses, subclasses)) or {annotation}


def fit_selector(selector):
    frame = make_signal_table(row_count=100, noise_count=2)
    return selector.fit(frame.drop(columns="y"), frame.y)


@pytest.mark.parametrize("record_class", TYPES_BY_CLASS, ids=lambda cls: cls.__name__)
def test_schema_has_a_unique_key_for_every_field(record_class):
    keys = TYPES_BY_CLASS[record_class].keys_by_attribute
    stored_fields = [field for field in fields(record_class) if not field.metadata.get(TRANSIENT)]
    assert set(keys) == {field.name for field in stored_fields}
    assert len(set(keys.values())) == len(keys)


@pytest.mark.parametrize("record_class", TYPES_BY_CLASS, ids=lambda cls: cls.__name__)
def test_schema_has_every_nested_record_type(record_class):
    annotations = get_type_hints(record_class).values()
    assert set().union(*map(find_concrete_dataclasses, annotations)) <= set(TYPES_BY_CLASS)


def test_tags_are_unique():
    tags = [record_type.tag for record_type in (*ROOT_TYPES, *RECORD_TYPES)]
    assert len(set(tags)) == len(tags)


def test_schema_has_every_private_attribute_of_a_selector():
    attributes = vars(fit_selector(nbboruta.Selector()))
    assert {name for name in attributes if name.startswith("_")} == set(SELECTOR_KEYS)


@pytest.mark.parametrize(
    "make_object",
    [
        lambda frame: nbboruta.select(frame, "y", compact=True, model="lightgbm", max_rounds=10),
        lambda frame: nbboruta.select(frame.abs().assign(e=frame.a > 0), "b", event="e"),
        lambda frame: nbboruta.evaluate(frame, "y", method="f-test", k=2, cv=2),
        lambda frame: nbboruta.compare(frame, "y", ["f-test", "forward"], k=1),
        lambda frame: fit_selector(nbboruta.Selector()),
        lambda frame: nbboruta.BorutaSelector(max_rounds=7),
        lambda frame: nbboruta.PowerShapSelector(),
    ],
    ids=["result", "survival", "evaluation", "comparison", "fitted", "boruta", "powershap"],
)
def test_pickle_names_only_the_stable_module(make_object):
    original = make_object(make_signal_table(row_count=100, noise_count=2))
    content = pickle.dumps(original, protocol=0)
    assert set(re.findall(rb"nbboruta[\w.]+", content)) == {
        b"nbboruta.results.serialization.pickles"
    }
    for restored in (pickle.loads(content), copy.copy(original), copy.deepcopy(original)):
        assert type(restored) is type(original)
        assert repr(restored) == repr(original)


def test_subclass_of_a_selector_keeps_its_class():
    selector = fit_selector(CustomSelector(method="f-test", k=2))
    restored = copy.deepcopy(selector)
    assert type(restored) is CustomSelector
    assert restored.get_support().tolist() == selector.get_support().tolist()


def test_unreleased_format_is_refused():
    with pytest.raises(nbboruta.InputError, match="format 2"):
        object.__new__(nbboruta.Result).__setstate__({"format": 2})


def test_finder_supplies_only_the_legacy_modules():
    finder = LegacyModuleFinder()
    spec = finder.find_spec("nbboruta.frontends.studies", None)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.Evaluation is nbboruta.Evaluation
    assert not hasattr(module, "Result")
    assert finder.find_spec("nbboruta.frontends.unknown", None) is None
