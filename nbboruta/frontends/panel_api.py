"""The `panel` function, kept out of `api` so that `select` does not import ipywidgets."""

from nbboruta.frontends.control_panel.panel import Panel, open_panel
from nbboruta.frontends.docstrings import document_options
from nbboruta.protocols import Table


@document_options()
def panel(
    data: Table | None = None,
    target: object = None,
    *,
    background: bool | None = None,
    **options: object,
) -> Panel:
    """Open the control panel. The options set the initial values of its controls.

    Parameters
    ----------
    data : DataFrame, array or sparse matrix, optional
        The input table. If omitted, the panel lists the notebook's DataFrames.
    target : column or array, optional
        A column label of `data`, or one value per row.
    background : bool, optional
        Whether to run in a background thread, so that other cells can execute meanwhile.
        By default True, except on Colab.
    {options}

    Returns
    -------
    Panel
        A widget. Its `run`, `stop`, `resume` and `wait` methods control it from code.

    Examples
    --------
    >>> import nbboruta
    >>> from nbboruta.datasets import customers
    >>> panel = nbboruta.panel(customers(), "churn", method="f-test", k=2)
    >>> panel.run()
    >>> len(panel.wait().selected)
    2
    >>> panel.close()
    """
    return open_panel(data, target, options, {}, background)
