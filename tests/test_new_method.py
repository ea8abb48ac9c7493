"""The example method in CONTRIBUTING.md works in every interface."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbboruta

USAGE_SCRIPT = """
import nbboruta
from IPython.core.interactiveshell import InteractiveShell
from nbboruta.datasets import customers

df = customers(300)[["satisfaction", "months", "churn"]]
result = nbboruta.select(df, "churn", method="coverage")
result.to_html("report.html")
result.save("run.json")
shell = InteractiveShell.instance(user_ns={"df": df})
shell.run_line_magic("load_ext", "nbboruta")
shell.run_line_magic("boruta", "df --target churn --method coverage --progress off --result run")
panel = nbboruta.panel(df, "churn", method="coverage", background=False)
panel.run()
selector = nbboruta.Selector(method="coverage", k=1).fit(df.drop(columns="churn"), df.churn)
stability = nbboruta.evaluate(df, "churn", method="coverage", cv=2).stability
for selected in (
    result.selected,
    nbboruta.load("run.json").selected,
    shell.user_ns["run"].selected,
    panel.result.selected,
    selector.get_feature_names_out(),
    stability.index[stability > 0],
    nbboruta.compare(df, "churn", ["coverage", "variance"]).selected(2),
):
    print("selected:", *selected)
assert "coverage" in nbboruta.select.__doc__
"""


def test_method_added_by_module_and_registry_entry_works_in_every_interface(tmp_path):
    page = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text("utf-8")
    module_source, registry_entry = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    package = shutil.copytree(Path(nbboruta.__file__).parent, tmp_path / "nbboruta")
    (package / "methods" / "coverage.py").write_text(module_source, "utf-8")
    registry_path = package / "options" / "methods.py"
    declaration = "METHODS: Mapping[str, MethodSpec] = {\n"
    registry_source = registry_path.read_text("utf-8")
    assert declaration in registry_source
    registry_source = registry_source.replace(declaration, declaration + registry_entry)
    registry_path.write_text(registry_source, "utf-8")
    process = subprocess.run(
        [sys.executable, "-c", USAGE_SCRIPT],
        cwd=tmp_path,
        env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert re.findall("^selected: (.*)", process.stdout, re.MULTILINE) == ["months"] * 7
