"""Read networks, associations and subjects' matrices from files, and write results."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "read_edges": "skcr.io._edges",
        "read_associations": "skcr.io._associations",
        "read_network": "skcr.io._folder",
        "write_network": "skcr.io._folder_writer",
        "read_mat": "skcr.io._mat",
        "fetch_paper_network": "skcr.io._fetch",
        "read_table": "skcr.io._frames",
        "read_matrix": "skcr.io._matrix",
        "read_subjects": "skcr.io._subjects",
        "write_table": "skcr._files",
        "write_cytoscape": "skcr.io._cytoscape",
    },
)
