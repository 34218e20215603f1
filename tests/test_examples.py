import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import qiskit_wsbd

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: blocks
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    if page == "torch.md":
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), names)
    assert {"WSBD", "Layerwise", "diagnostics", "QuantumLayer"} & names.keys()
    plt.close("all")


def test_the_readme_has_an_example():
    assert "README.md" in PAGES


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: qiskit_wsbd\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert set(qiskit_wsbd.__all__) <= set(listed)


def test_the_tutorials_page_lists_every_notebook():
    page = (ROOT / "docs/tutorials.md").read_text(encoding="utf-8")
    assert [path.name for path in ROOT.glob("tutorials/*.ipynb") if path.name not in page] == []
