"""The package's import graph."""

from graphlib import TopologicalSorter

import grimp


def test_no_imports_form_a_circle_but_those_by_which_a_fit_reports_and_saves_itself():
    graph = grimp.build_graph("coarse_pp", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    imports["coarse_pp.results.fit"] -= {"coarse_pp.report.page", "coarse_pp.storage.fits"}
    imports["coarse_pp.nonparametric.result"] -= {"coarse_pp.report.curves_page"}
    imports["coarse_pp.fitting.each.result"] -= {"coarse_pp.report.each"}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 300
