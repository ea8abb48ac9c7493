"""Feature importance of a fitted model: native, permutation, SHAP and out-of-bag."""
