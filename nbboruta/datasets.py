"""A synthetic table with known relevant features, for the tutorials and the docs."""

import numpy as np
import pandas as pd


def customers(rows: int = 3000, seed: int = 0) -> pd.DataFrame:
    """Generate subscription churn data with an ID column, missing values and numbers as text.

    `churn` depends on `contract`, `months`, `support_calls`, `monthly_fee`, `autopay` and on
    whether `satisfaction` is missing. `total_paid` is `months * monthly_fee`. The other
    columns are independent of `churn`.
    """
    rng = np.random.default_rng(seed)
    contract = rng.choice(["monthly", "one year", "two years"], rows, p=[0.55, 0.25, 0.2])
    months = rng.integers(0, 72, rows)
    calls = rng.poisson(1.5, rows)
    fee = rng.gamma(9, 7, rows).round(2)
    autopay = rng.random(rows) < 0.45
    is_unrated = rng.random(rows) < 0.3
    log_odds = 1.4 * (contract == "monthly") - 0.03 * months + 0.45 * calls + 0.02 * fee
    log_odds += 0.7 * is_unrated - 0.6 * autopay - 2.7
    return pd.DataFrame(
        {
            "customer_id": [f"C-{number:05}" for number in rng.permutation(rows)],
            "contract": contract,
            "months": months,
            "monthly_fee": fee,
            "total_paid": np.where(months > 0, (months * fee).round(2).astype(str), " "),
            "support_calls": calls,
            "autopay": autopay,
            "satisfaction": np.where(is_unrated, np.nan, rng.integers(1, 6, rows)),
            "age": rng.integers(18, 85, rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "device": rng.choice(np.array(["phone", "tablet", "laptop", None]), rows),
            "last_login": pd.Timestamp("2026-01-01")
            + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
            "data (GB)": rng.lognormal(2, 1, rows).round(1),
            "newsletter": rng.choice(["yes", "no"], rows),
            "currency": "EUR",
            "churn": np.where(log_odds + rng.logistic(size=rows) > 0, "yes", "no"),
        }
    )
