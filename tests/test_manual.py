import re

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_the_map_of_algorithm_1_names_code_that_exists():
    table = (ROOT / "docs/algorithm.md").read_text().partition("line by line")[2].partition("##")[0]
    places = re.findall(r"((?:`[\w.]+`, )*`[\w.]+`) in `([\w/]+\.py)`", table)
    assert len(places) > 10
    for names, path in places:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b", (ROOT / "sb3_aisac" / path).read_text()), (name, path)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                    page.name,
                    anchor,
                )


def run_python_of(page):
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), namespace)
    return namespace


def test_the_walk_through_runs_and_learns():
    found = run_python_of(ROOT / "docs/your-env.md")
    # A random policy scores about -400.
    assert found["mean_return"] > -40 and found["watts"][0] > 2000 and found["model"].num_timesteps == 4000


def test_the_readmes_example_runs_and_learns():
    assert run_python_of(ROOT / "README.md")["mean_return"] > -400
