"""The `%boruta` and `%%boruta` magics."""
