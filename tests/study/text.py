import io
from xml.etree import ElementTree

# Names that matplotlib or a browser would take for something other than text.
AWKWARD = ["$x^$", "_hidden", "<script>alert(1)</script>", r"a\$b$", 'R&D "1"', "]]>--><b>"]


def texts_in(svg):
    return {"".join(node.itertext()) for node in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def svg_texts(figure):
    """Each piece of text that the figure really draws."""
    from matplotlib import rc_context

    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return texts_in(svg.getvalue())
