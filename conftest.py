"""The docstrings' examples write files as a user would, so they run in a temporary directory."""

import pytest


@pytest.fixture(autouse=True)
def _use_temporary_directory(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
