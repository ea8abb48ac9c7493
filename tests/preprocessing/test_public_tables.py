"""Selection on public tables, as `pd.read_csv` returns them."""

import io

import lightgbm
import pandas as pd
import pytest

from nbboruta import select

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "target", "confirmed", "not_confirmed"),
    [
        ("titanic", "Survived", {"Sex", "Pclass", "Age"}, {"PassengerId", "Name", "Ticket"}),
        ("ames", "SalePrice", {"Overall Qual", "Gr Liv Area", "Neighborhood"}, {"Order", "PID"}),
        ("telco_churn", "Churn", {"Contract", "tenure", "TotalCharges"}, {"customerID", "gender"}),
        ("water_potability", "Potability", {"ph", "Sulfate"}, {"Turbidity"}),
        ("mobile_price", "price_range", {"ram", "battery_power", "px_width"}, {"blue", "wifi"}),
        ("colon_alon", "class", {"g249", "g493"}, {"g1"}),
    ],
)
def test_public_table_needs_no_preprocessing(public_table, name, target, confirmed, not_confirmed):
    result = select(public_table(name), target)
    assert confirmed <= set(result.confirmed)
    assert not not_confirmed & set(result.confirmed)
    model = lightgbm.LGBMRegressor if name == "ames" else lightgbm.LGBMClassifier
    model(n_estimators=2, verbose=-1).fit(result.X, result.y)


def test_result_is_invariant_to_csv_dialect(public_table):
    frame = public_table("titanic")
    expected = select(frame, "Survived")

    def select_from_csv(text, **read_options):
        return select(pd.read_csv(io.StringIO(text), **read_options), "Survived")

    european = frame.to_csv(index=False, sep=";", decimal=",")
    assert select_from_csv(european, sep=";", decimal=",").table.equals(expected.table)
    assert (
        select_from_csv(frame.to_csv(index=False) + ",,,,,,,,,,,\n" * 3).confirmed
        == expected.confirmed
    )
    assert select_from_csv(european, sep=";").X.equals(expected.X)
