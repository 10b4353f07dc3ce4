from IPython.core.formatters import DisplayFormatter

from sparsefx.pipeline import run
from sparsefx.pipeline.summary import summarize


def test_a_notebook_shows_a_result_as_its_summary_with_names_as_text(tmp_path):
    result = run({"input": {"<b>": [1, 2]}, "features": {"<b>": {"kind": "dense"}}}, tmp_path / "out")
    shown, _ = DisplayFormatter().format(result)
    assert shown["text/plain"] == summarize(str(result.out)) and "rows: train 2" in shown["text/plain"]
    assert "feature &lt;b&gt;: float32" in shown["text/html"] and "<b>" not in shown["text/html"]
